#include "fusegraph/io/safetensors.h"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <deque>
#include <fstream>
#include <optional>
#include <set>
#include <system_error>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "fusegraph/base/host_memory.h"
#include "fusegraph/base/replace_file.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/io/files.h"
#include "fusegraph/io/safetensors_files.h"
#include "fusegraph/io/safetensors_header.h"

// A file is the length of its header in 8 bytes, the header, and then the tensors' row-major
// elements with no byte between or after them.

namespace fusegraph {
namespace {

namespace fs = std::filesystem;
using Bytes = std::vector<std::byte>;

static_assert(std::endian::native == std::endian::little, "as the format is");

constexpr int64_t kLengthBytes = sizeof(uint64_t);
constexpr int64_t kMaxHeaderBytes = 100'000'000;

// Files that are often given in place of a safetensors file, by their first bytes.
constexpr std::pair<std::string_view, std::string_view> kOtherFormats[] = {
    {"version ", "a Git LFS pointer, not the data; run `git lfs pull`"},
    {"\x93NUMPY", "a .npy file, not a safetensors file"},
    {"PK\3\4", "a zip archive such as a .npz or PyTorch file, not a safetensors file"},
    {"GGUF", "a GGUF file, not a safetensors file"},
};

template <typename... Parts>
absl::Status Refuse(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

template <typename... Parts>
absl::Status Damaged(const Parts&... parts) {
  return absl::DataLossError(absl::StrCat(parts...));
}

std::string SpellingOf(DType dtype) {
  return absl::StrReplaceAll(absl::AsciiStrToUpper(NameOf(dtype)), {{"F8", "F8_"}});
}

absl::StatusOr<DType> DTypeOfEntry(const std::string& name, const io::SafetensorsEntry& entry) {
  for (const DType dtype : AllDTypes()) {
    if (entry.dtype == SpellingOf(dtype)) return dtype;
  }
  return Refuse(
      "tensor '", name, "' has the dtype ", entry.dtype,
      "; fusegraph has BOOL, integers of 8 to 64 bits, F8_E4M3, F8_E5M2, F16, BF16, F32 and F64");
}

void MakeZeroOrOne(Bytes& bools) {
  for (std::byte& byte : bools) byte = std::byte{byte != std::byte{0}};
}

absl::StatusOr<Bytes> ReadBytes(const fs::path& path, int64_t offset, int64_t count) {
  std::ifstream in(path, std::ios::binary);
  if (!in) return absl::ErrnoToStatus(errno, "cannot open");
  ABSL_ASSIGN_OR_RETURN(Bytes bytes, base::ZeroBytes(count));
  if (!in.seekg(offset).read(reinterpret_cast<char*>(bytes.data()), count)) {
    return Damaged("reading stopped after ", in.gcount(), " of ", count, " bytes");
  }
  return bytes;
}

absl::StatusOr<int64_t> ReadHeaderLength(const fs::path& path, int64_t file_size) {
  if (file_size <= kLengthBytes) return Damaged("truncated: it has only ", file_size, " bytes");
  ABSL_ASSIGN_OR_RETURN(const Bytes start, ReadBytes(path, 0, kLengthBytes));
  uint64_t length = 0;
  std::memcpy(&length, start.data(), kLengthBytes);
  if (std::cmp_less_equal(length, std::min(kMaxHeaderBytes, file_size - kLengthBytes))) {
    return length;
  }
  for (const auto& [magic, what] : kOtherFormats) {
    if (io::AsChars(start).starts_with(magic)) return Refuse(what);
  }
  if (length > kMaxHeaderBytes) {
    return Refuse("not a safetensors file: it would have a header of ", length,
                  " bytes, and the format allows 100 MB");
  }
  return Damaged("truncated: its header takes ", length, " bytes, but the file has ", file_size);
}

// That the tensors fill the data exactly is what bounds the memory that a file can ask for.
absl::Status CheckRanges(const io::SafetensorsHeader& header, int64_t data_bytes) {
  std::vector<std::tuple<int64_t, int64_t, std::string_view>> ranges;
  ranges.reserve(header.entries.size());
  for (const auto& [name, entry] : header.entries)
    ranges.emplace_back(entry.begin, entry.end, name);
  std::ranges::sort(ranges);
  int64_t filled = 0;
  for (const auto& [begin, end, name] : ranges) {
    if (end < begin) return Damaged("tensor '", name, "' ends before it begins");
    if (begin < filled) return Damaged("tensor '", name, "' overlaps another");
    if (begin > filled) return Damaged("the bytes before tensor '", name, "' belong to none");
    filled = end;
  }
  if (filled == data_bytes) return absl::OkStatus();
  return Damaged(filled > data_bytes ? "truncated" : "damaged", ": its tensors take ", filled,
                 " bytes, but ", data_bytes, " follow the header");
}

absl::Status CheckEntry(const std::string& name, const io::SafetensorsEntry& entry) {
  ABSL_ASSIGN_OR_RETURN(const DType dtype, DTypeOfEntry(name, entry));
  if (const absl::Status status = ir::CheckShape(dtype, entry.shape); !status.ok()) {
    return Refuse("tensor '", name, "': ", status.message());
  }
  const int64_t needed = ir::NumElements(entry.shape) * SizeOf(dtype);
  if (needed == entry.end - entry.begin) return absl::OkStatus();
  return Damaged("tensor '", name, "' is ", ir::Describe(dtype, entry.shape), ", which takes ",
                 needed, " bytes, but it has ", entry.end - entry.begin);
}

// A file whose header has been read and checked.
struct Shard {
  fs::path path;
  int64_t data_start = 0;
  io::SafetensorsHeader header;
  std::vector<std::string> selected;
};

absl::StatusOr<Shard> OpenShard(const fs::path& path, const ReadSafetensorsOptions& options) {
  ABSL_ASSIGN_OR_RETURN(const int64_t file_size, io::SizeOfRegularFile(path));
  ABSL_ASSIGN_OR_RETURN(const int64_t length, ReadHeaderLength(path, file_size));
  ABSL_ASSIGN_OR_RETURN(const Bytes json, ReadBytes(path, kLengthBytes, length));
  Shard shard = {.path = path, .data_start = kLengthBytes + length};
  ABSL_ASSIGN_OR_RETURN(shard.header, io::ParseSafetensorsHeader(io::AsChars(json)));
  ABSL_RETURN_IF_ERROR(CheckRanges(shard.header, file_size - shard.data_start));
  for (const auto& [name, entry] : shard.header.entries) {
    if (options.select && !options.select(name)) continue;
    ABSL_RETURN_IF_ERROR(CheckEntry(name, entry));
    shard.selected.push_back(name);
  }
  return shard;
}

absl::Status ReadShard(const Shard& shard, Safetensors& contents) {
  contents.metadata.insert(shard.header.metadata.begin(), shard.header.metadata.end());
  for (const std::string& name : shard.selected) {
    const io::SafetensorsEntry& entry = shard.header.entries.at(name);
    ABSL_ASSIGN_OR_RETURN(const DType dtype, DTypeOfEntry(name, entry));
    ABSL_ASSIGN_OR_RETURN(Bytes bytes, ReadBytes(shard.path, shard.data_start + entry.begin,
                                                 entry.end - entry.begin));
    if (dtype == DType::kBool) MakeZeroOrOne(bytes);
    ABSL_ASSIGN_OR_RETURN(contents.tensors[name],
                          Array::FromBytes(dtype, entry.shape, std::move(bytes)));
  }
  return absl::OkStatus();
}

struct Listing {
  // Each with the tensors that the index promises of it.
  std::map<fs::path, std::vector<std::string>> shards;
  std::optional<fs::path> index;
};

absl::StatusOr<Listing> ReadIndex(const fs::path& path) {
  ABSL_ASSIGN_OR_RETURN(const int64_t size, io::SizeOfRegularFile(path));
  if (size > kMaxHeaderBytes) return Refuse("an index may take 100 MB");
  ABSL_ASSIGN_OR_RETURN(const Bytes json, ReadBytes(path, 0, size));
  ABSL_ASSIGN_OR_RETURN(const auto files, io::ParseSafetensorsIndex(io::AsChars(json)));
  Listing listing{.index = path};
  for (const auto& [name, file] : files) {
    if (file.find('\0') != std::string::npos) return Refuse("'", file, "' is no file name");
    if (fs::path(file).has_parent_path()) return Refuse("'", file, "' is not in its folder");
    listing.shards[path.parent_path() / file].push_back(name);
  }
  return listing;
}

absl::StatusOr<Listing> ListFolder(const fs::path& folder) {
  Listing listing;
  std::vector<fs::path> indexes;
  std::error_code error;
  for (fs::directory_iterator at(folder, error); at != fs::end(at); at.increment(error)) {
    const std::string name = at->path().filename();
    if (name.starts_with('.')) continue;  // Such as the "._" files that macOS leaves.
    if (name.ends_with(".safetensors")) listing.shards[at->path()] = {};
    if (name.ends_with(".safetensors.index.json")) indexes.push_back(at->path());
  }
  if (error) return absl::ErrnoToStatus(error.value(), "cannot list the folder");
  if (indexes.size() > 1) return Refuse("the folder has several *.safetensors.index.json");
  if (indexes.size() == 1) return io::NameFile(indexes[0].filename(), ReadIndex(indexes[0]));
  if (listing.shards.empty()) return absl::NotFoundError("the folder has no *.safetensors file");
  return listing;
}

absl::StatusOr<Listing> List(const fs::path& path) {
  if (std::error_code unknown; !fs::is_directory(path, unknown)) return Listing{{{path, {}}}};
  return io::OnFile(path, [&] { return ListFolder(path); });
}

absl::Status CheckNames(const Shard& shard, const std::vector<std::string>& promised,
                        std::set<std::string>& seen) {
  for (const std::string& name : promised) {
    if (shard.header.entries.contains(name)) continue;
    return Damaged("it lacks the tensor '", name, "', which the index puts there");
  }
  for (const std::string& name : shard.selected) {
    if (!seen.insert(name).second) return Refuse("tensor '", name, "' is in another shard too");
  }
  return absl::OkStatus();
}

absl::Status Write(const fs::path& path, const Safetensors& contents) {
  io::SafetensorsHeader header = {.metadata = contents.metadata};
  std::vector<std::string_view> pieces(2);  // These two are for the length and the header.
  std::deque<Bytes> bools;
  int64_t filled = 0;

  // The widest first, so that each tensor is aligned for readers that map the file.
  for (const int element_size : {8, 4, 2, 1}) {
    for (const auto& [name, array] : contents.tensors) {
      if (SizeOf(array.dtype()) != element_size) continue;
      absl::Span<const std::byte> bytes = array.bytes();
      if (array.dtype() == DType::kBool) {
        MakeZeroOrOne(bools.emplace_back(bytes.begin(), bytes.end()));
        bytes = bools.back();
      }
      pieces.push_back(io::AsChars(bytes));
      const int64_t begin = std::exchange(filled, filled + std::ssize(bytes));
      header.entries[name] = {SpellingOf(array.dtype()), array.dims(), begin, filled};
    }
  }

  ABSL_ASSIGN_OR_RETURN(std::string json, io::FormatSafetensorsHeader(header));
  const int64_t length = ir::RoundUp(std::ssize(json), 8);
  if (length > kMaxHeaderBytes) return Refuse("the header would pass the format's 100 MB");
  json.resize(length, ' ');
  pieces[0] = {reinterpret_cast<const char*>(&length), sizeof(length)};
  pieces[1] = json;
  return base::ReplaceFile(path, pieces);
}

}  // namespace

absl::StatusOr<Safetensors> ReadSafetensors(const fs::path& path,
                                            const ReadSafetensorsOptions& options) {
  ABSL_ASSIGN_OR_RETURN(const Listing listing, List(path));
  std::vector<Shard> shards;
  std::set<std::string> seen;
  for (const auto& [file, promised] : listing.shards) {
    ABSL_ASSIGN_OR_RETURN(shards.emplace_back(),
                          io::OnFile(file, [&] { return OpenShard(file, options); }));
    ABSL_RETURN_IF_ERROR(io::NameFile(file, CheckNames(shards.back(), promised, seen)));
  }
  Safetensors contents;
  for (const Shard& shard : shards) {
    ABSL_RETURN_IF_ERROR(io::OnFile(shard.path, [&] { return ReadShard(shard, contents); }));
  }
  return contents;
}

absl::StatusOr<std::vector<fs::path>> io::SafetensorsFiles(const fs::path& path) {
  ABSL_ASSIGN_OR_RETURN(const Listing listing, List(path));
  std::vector<fs::path> files;
  if (listing.index) files.push_back(*listing.index);
  for (const auto& [file, promised] : listing.shards) files.push_back(file);
  return files;
}

absl::Status WriteSafetensors(const fs::path& path, const Safetensors& contents) {
  return io::OnFile(path, [&] { return Write(path, contents); });
}

}  // namespace fusegraph
