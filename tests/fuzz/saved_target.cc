// A saved executable's checksums catch any damage, so its sections are changed under right ones.
// Plans hold code and are trusted, so they are decoded and not run.

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "fusegraph/io/saved/archive.h"
#include "fusegraph/io/saved/saved.h"
#include "fusegraph/tests/fuzz/mutations.h"
#include "fusegraph/tests/fuzz/target.h"
#include "fusegraph/tests/saved/sample.h"

namespace fusegraph::fuzz {
namespace {

// A low bit seldom breaks the structure, so such a mutant reaches the checks behind the parser.
std::string MutateCbor(std::string bytes, Dice& dice) {
  if (bytes.empty() || dice.OneIn(2)) return MutateBytes(std::move(bytes), dice);
  bytes[dice.Below(std::ssize(bytes))] ^= 1;
  return bytes;
}

class SavedTarget final : public FuzzTarget {
 public:
  std::vector<std::string> Seeds() const override {
    const absl::Status status = SaveFor(Target::Cpu(1), test::SampleGraph(), scratch_ / "seed",
                                        {.buckets = {{"batch", {3}}, {"length", {5}}}});
    return {status.ok() ? scratch_.Read("seed") : ""};
  }

  std::string Mutate(std::string input, Dice& dice) const override {
    const auto file = saved::Container::Open(scratch_.Write("before", input));
    if (!file.ok()) return input;
    saved::ContainerWriter writer;
    // The graph is the first, and the plans, the catalog and the manifest are the last.
    const int changed =
        ((*file)->size() - dice.Below(std::min((*file)->size(), 4))) % (*file)->size();
    for (int section = 0; section < (*file)->size(); ++section) {
      std::string bytes((*file)->Locate(section).value());
      writer.Add(section == changed ? MutateCbor(std::move(bytes), dice) : std::move(bytes));
    }
    return writer.Write(scratch_ / "after").ok() ? scratch_.Read("after") : input;
  }

  absl::StatusOr<Verdict> Check(std::string_view input) const override {
    const absl::StatusOr<saved::Archive> archive =
        saved::Archive::Open(scratch_.Write("input", input));
    if (!archive.ok()) return JudgeRefusal(archive.status(), input);
    if (!archive->catalog()) return Verdict::kAccepted;
    for (const auto& [bucket, section] : archive->catalog()->plans) {
      const absl::Status status = archive->Restore(section, archive->catalog()->target).status();
      if (!status.ok()) return JudgeRefusal(status, input);
    }
    return Verdict::kAccepted;
  }

 private:
  Scratch scratch_;
};

}  // namespace

std::unique_ptr<FuzzTarget> NewSavedTarget() { return std::make_unique<SavedTarget>(); }

}  // namespace fusegraph::fuzz
