#include "fusegraph/c/internal/boundary.h"

#include <algorithm>
#include <array>
#include <exception>
#include <new>
#include <string>

#include "fusegraph/version.h"

namespace fusegraph::c {
namespace {

// In the order of `fgDataType_t`, which is fixed where that of `DType` is not.
constexpr std::array kDTypes = {DType::kBool, DType::kI8,     DType::kU8,    DType::kI16,
                                DType::kU16,  DType::kI32,    DType::kU32,   DType::kI64,
                                DType::kF16,  DType::kBF16,   DType::kF32,   DType::kF64,
                                DType::kU64,  DType::kF8E4M3, DType::kF8E5M2};

thread_local std::string last_message;
thread_local const char* last_error = "";

fgStatus_t StatusFor(absl::StatusCode code) {
  using enum absl::StatusCode;
  switch (code) {
    case kInvalidArgument:
      return FG_STATUS_BAD_PARAM;
    case kOutOfRange:
      return FG_STATUS_OUT_OF_RANGE;
    case kUnimplemented:
      return FG_STATUS_NOT_SUPPORTED;
    case kResourceExhausted:
      return FG_STATUS_ALLOC_FAILED;
    case kUnavailable:
      return FG_STATUS_UNAVAILABLE;
    case kNotFound:
    case kPermissionDenied:
      return FG_STATUS_FILE_ERROR;
    case kDataLoss:
      return FG_STATUS_DATA_LOSS;
    case kFailedPrecondition:
    case kAborted:
      return FG_STATUS_EXECUTION_FAILED;
    default:
      return FG_STATUS_INTERNAL_ERROR;
  }
}

fgStatus_t Fail(fgStatus_t status, const char* name, std::string_view why) noexcept {
  try {
    last_message = absl::StrCat(name, ": ", why);
    last_error = last_message.c_str();
  } catch (const std::bad_alloc&) {
    last_error = "out of host memory";
  }
  return status;
}

}  // namespace

fgStatus_t Guard(const char* name, absl::FunctionRef<void()> body) noexcept {
  try {
    body();
    return FG_STATUS_SUCCESS;
  } catch (const absl::BadStatusOrAccess& failure) {
    return Fail(StatusFor(failure.status().code()), name, failure.status().message());
  } catch (const std::bad_alloc&) {
    return Fail(FG_STATUS_ALLOC_FAILED, name, "out of host memory");
  } catch (const std::exception& error) {
    return Fail(FG_STATUS_INTERNAL_ERROR, name, error.what());
  } catch (...) {
    return Fail(FG_STATUS_INTERNAL_ERROR, name, "an unknown exception was thrown");
  }
}

void Check(const absl::Status& status) {
  if (!status.ok()) throw absl::BadStatusOrAccess(status);
}

size_t KnownBytes(size_t theirs, size_t ours) {
  if (theirs <= sizeof(size_t) || theirs > ours) {
    Refuse("a struct gives its size as ", theirs, " bytes, where release ", kVersion, " has ", ours,
           ". Start it from its _INIT macro, with headers that are no newer than the library");
  }
  return theirs;
}

DType DTypeFrom(fgDataType_t dtype, std::string_view name) { return Choose(kDTypes, dtype, name); }

std::optional<DType> OptionalDTypeFrom(fgDataType_t dtype, std::string_view name) {
  return dtype == FG_DATA_DEFAULT ? std::nullopt : std::optional(DTypeFrom(dtype, name));
}

fgDataType_t DataTypeOf(DType dtype) {
  return static_cast<fgDataType_t>(std::ranges::find(kDTypes, dtype) - kDTypes.begin() + 1);
}

Dims DimsFrom(fgInts_t ints, std::string_view name) {
  const absl::Span<const int64_t> span = SpanOf(ints.data, ints.count, name);
  return {span.begin(), span.end()};
}

Sizes SizesFrom(fgSizes_t sizes) {
  Sizes all;
  for (const auto& [name, size] : SpanOf(sizes.data, sizes.count, "sizes")) {
    if (!all.emplace(NotNull(name, "a size's name"), size).second) {
      Refuse("the size of ", name, " is given twice");
    }
  }
  return all;
}

}  // namespace fusegraph::c

const char* fgGetErrorString(fgStatus_t status) {
  constexpr std::array kNames = {"FG_STATUS_SUCCESS",          "FG_STATUS_BAD_PARAM",
                                 "FG_STATUS_OUT_OF_RANGE",     "FG_STATUS_NOT_SUPPORTED",
                                 "FG_STATUS_ALLOC_FAILED",     "FG_STATUS_UNAVAILABLE",
                                 "FG_STATUS_FILE_ERROR",       "FG_STATUS_DATA_LOSS",
                                 "FG_STATUS_EXECUTION_FAILED", "FG_STATUS_INTERNAL_ERROR"};
  return status >= 0 && status < std::ssize(kNames) ? kNames[status] : "an unknown status";
}

const char* fgGetLastErrorMessage() { return fusegraph::c::last_error; }

const char* fgGetVersion() {
  return fusegraph::kVersion
      .data();  // NOLINT(bugprone-suspicious-stringview-data-usage): a literal.
}
