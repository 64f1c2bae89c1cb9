#ifndef FUSEGRAPH_IO_SAVED_CONTAINER_H_
#define FUSEGRAPH_IO_SAVED_CONTAINER_H_

// The outer layer of a saved executable: numbered sections of bytes, each with a checksum. The last
// is the manifest, which says what the others are.

#include <atomic>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"

namespace fusegraph::saved {

inline constexpr uint64_t kFormatVersion = 1;

class ContainerWriter {
 public:
  // Each gives the section's number. The first needs `bytes` to stay until `Write`.
  int AddView(std::string_view bytes);
  int Add(std::string bytes);

  absl::Status Write(const std::filesystem::path& path) const;

 private:
  std::vector<std::string_view> sections_;
  std::deque<std::string> owned_;
};

// A mapped file. Thread-safe.
class Container {
 public:
  static bool HasMagic(const std::filesystem::path& path);
  static absl::StatusOr<std::shared_ptr<const Container>> Open(const std::filesystem::path& path);

  Container(const Container&) = delete;
  Container& operator=(const Container&) = delete;
  ~Container();

  std::string_view bytes() const { return mapping_; }
  int size() const { return static_cast<int>(entries_.size()); }

  // A section whose checksum is right.
  absl::StatusOr<std::string_view> Read(int section) const;

  // The two halves of that. Large sections are verified in parallel, and each only once.
  absl::StatusOr<std::string_view> Locate(int section) const;
  absl::Status Verify(absl::Span<const int> sections) const;

  // Takes the file's pages out of this process's memory, until they are read again.
  void Release() const;

  struct Entry {
    uint64_t offset;
    uint64_t size;
    uint64_t checksum[2];
  };

 private:
  explicit Container(std::string_view mapping) : mapping_(mapping) {}

  absl::Status ReadTable();

  const std::string_view mapping_;
  std::vector<Entry> entries_;
  mutable std::vector<std::atomic<bool>> is_verified_;
};

absl::Status Damaged(std::string_view why);

}  // namespace fusegraph::saved

#endif  // FUSEGRAPH_IO_SAVED_CONTAINER_H_
