#include "fusegraph/io/saved/container.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/base/parallel.h"
#include "fusegraph/base/replace_file.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/io/files.h"
#include "fusegraph/planner/program/buffer_info.h"
#include "xxhash.h"

namespace fusegraph::saved {
namespace {

using Entry = Container::Entry;

static_assert(std::endian::native == std::endian::little);

// As PNG's, it shows up a transfer that changed line ends or dropped the eighth bit.
constexpr std::string_view kMagic =
    "\x89"
    "FUSEGRAPH\r\n\x1a\n\r\n";

// So that the CPU can use a constant where it lies.
constexpr int64_t kAlignment = planner::kBufferAlignment;

// Below this, threads cost more than they save.
constexpr uint64_t kLeastParallelBytes = 4 << 20;

// The table of `Entry` follows it.
struct Header {
  char magic[kMagic.size()];
  uint64_t version;
  uint64_t file_size;
  Entry table;
};
static_assert(sizeof(Header) == 64);

Entry EntryFor(uint64_t offset, std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {offset, bytes.size(), {hash.low64, hash.high64}};
}

bool HasChecksum(const Entry& entry, std::string_view file) {
  return std::ranges::equal(EntryFor(0, file.substr(entry.offset, entry.size)).checksum,
                            entry.checksum);
}

bool LiesIn(const Entry& entry, std::string_view file) {
  return entry.offset <= file.size() && entry.size <= file.size() - entry.offset;
}

template <typename T>
std::string_view BytesOf(absl::Span<const T> items) {
  return {reinterpret_cast<const char*>(items.data()), items.size() * sizeof(T)};
}

}  // namespace

absl::Status Damaged(std::string_view why) {
  return absl::DataLossError(absl::StrCat("the saved executable is damaged: ", why));
}

int ContainerWriter::AddView(std::string_view bytes) {
  sections_.push_back(bytes);
  return static_cast<int>(sections_.size()) - 1;
}

int ContainerWriter::Add(std::string bytes) {
  return AddView(owned_.emplace_back(std::move(bytes)));
}

absl::Status ContainerWriter::Write(const std::filesystem::path& path) const {
  static constexpr char kZeros[kAlignment] = {};
  Header header{.version = kFormatVersion};
  std::ranges::copy(kMagic, header.magic);
  std::vector<Entry> table(sections_.size());
  base::RunInParallel(table.size(), [&](size_t i) { table[i] = EntryFor(0, sections_[i]); });

  std::vector<std::string_view> pieces = {BytesOf<Header>({&header, 1}), BytesOf<Entry>(table)};
  auto end = static_cast<int64_t>(pieces[0].size() + pieces[1].size());
  for (size_t i = 0; i < table.size(); ++i) {
    const int64_t start = ir::RoundUp(end, kAlignment);
    pieces.insert(pieces.end(), {std::string_view(kZeros, start - end), sections_[i]});
    table[i].offset = start;
    end = start + std::ssize(sections_[i]);
  }
  header.file_size = end;
  header.table = EntryFor(sizeof(Header), pieces[1]);
  return base::ReplaceFile(path, pieces);
}

bool Container::HasMagic(const std::filesystem::path& path) {
  std::string start(kMagic.size(), '\0');
  return io::SizeOfRegularFile(path).ok() &&
         std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start)) &&
         start == kMagic;
}

absl::StatusOr<std::shared_ptr<const Container>> Container::Open(
    const std::filesystem::path& path) {
  ABSL_RETURN_IF_ERROR(io::SizeOfRegularFile(path).status());
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return absl::ErrnoToStatus(errno, "cannot open");
  // Of the file that was opened, since another may have taken its name.
  const off_t size = lseek(file, 0, SEEK_END);
  void* const start = size > 0 ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0) : nullptr;
  const int error = errno;
  close(file);
  if (start == MAP_FAILED) return absl::ErrnoToStatus(error, "cannot map");
  std::shared_ptr<Container> container(new Container(
      {static_cast<const char*>(start), static_cast<size_t>(std::max<off_t>(size, 0))}));
  ABSL_RETURN_IF_ERROR(container->ReadTable());
  return container;
}

Container::~Container() {
  if (!mapping_.empty()) munmap(const_cast<char*>(mapping_.data()), mapping_.size());
}

absl::Status Container::ReadTable() {
  if (!mapping_.starts_with(kMagic))
    return absl::InvalidArgumentError("it is not a saved executable");
  Header header{};
  if (mapping_.size() < sizeof(header)) return Damaged("it ends within its header");
  std::memcpy(&header, mapping_.data(), sizeof(header));
  if (header.version != kFormatVersion) {
    return absl::InvalidArgumentError(absl::StrCat("it has format version ", header.version,
                                                   ", and this release reads only version ",
                                                   kFormatVersion));
  }
  if (header.file_size != mapping_.size()) {
    return Damaged(
        absl::StrCat("it has ", mapping_.size(), " bytes, but was saved with ", header.file_size));
  }
  if (!LiesIn(header.table, mapping_) || !HasChecksum(header.table, mapping_) ||
      header.table.size < sizeof(Entry)) {
    return Damaged("its table of sections fails its checksum");
  }
  entries_.resize(header.table.size / sizeof(Entry));
  std::memcpy(entries_.data(), mapping_.data() + header.table.offset,
              entries_.size() * sizeof(Entry));
  is_verified_ = std::vector<std::atomic<bool>>(entries_.size());
  const auto is_placed = [&](const Entry& entry) {
    return LiesIn(entry, mapping_) && entry.offset % kAlignment == 0;
  };
  return std::ranges::all_of(entries_, is_placed) ? absl::OkStatus()
                                                  : Damaged("a section is out of place");
}

absl::StatusOr<std::string_view> Container::Locate(int section) const {
  if (section < 0 || section >= size()) return Damaged(absl::StrCat("it has no section ", section));
  return mapping_.substr(entries_[section].offset, entries_[section].size);
}

absl::Status Container::Verify(absl::Span<const int> sections) const {
  std::vector<int> pending;
  uint64_t bytes = 0;
  for (const int section : sections) {
    ABSL_RETURN_IF_ERROR(Locate(section).status());
    if (is_verified_[section]) continue;
    pending.push_back(section);
    bytes += entries_[section].size;
  }
  std::ranges::sort(pending, std::greater(), [&](int section) { return entries_[section].size; });
  const auto verify = [&](size_t i) {
    is_verified_[pending[i]] = HasChecksum(entries_[pending[i]], mapping_);
  };
  if (bytes >= kLeastParallelBytes) {
    base::RunInParallel(pending.size(), verify);
  } else {
    for (size_t i = 0; i < pending.size(); ++i) verify(i);
  }
  for (const int section : pending) {
    if (!is_verified_[section])
      return Damaged(absl::StrCat("section ", section, " fails its checksum"));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string_view> Container::Read(int section) const {
  ABSL_RETURN_IF_ERROR(Verify({section}));
  return Locate(section);
}

void Container::Release() const {
  madvise(const_cast<char*>(mapping_.data()), mapping_.size(), MADV_DONTNEED);
}

}  // namespace fusegraph::saved
