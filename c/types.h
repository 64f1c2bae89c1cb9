#ifndef FUSEGRAPH_C_TYPES_H_
#define FUSEGRAPH_C_TYPES_H_

// Statuses, dtypes and lists, which the whole C API uses.

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#include <initializer_list>

extern "C" {
#endif

// Later releases may add statuses.
typedef int32_t fgStatus_t;
enum {
  FG_STATUS_SUCCESS = 0,
  FG_STATUS_BAD_PARAM = 1,
  FG_STATUS_OUT_OF_RANGE = 2,  // A size beyond its bounds, or an index that a kernel refused.
  FG_STATUS_NOT_SUPPORTED = 3,
  FG_STATUS_ALLOC_FAILED = 4,
  FG_STATUS_UNAVAILABLE = 5,  // There is no GPU, or one of NVIDIA's libraries is missing.
  FG_STATUS_FILE_ERROR = 6,   // A file is missing or may not be used.
  FG_STATUS_DATA_LOSS = 7,    // A file is damaged.
  FG_STATUS_EXECUTION_FAILED = 8,
  FG_STATUS_INTERNAL_ERROR = 9,
};

// The status's name, such as "FG_STATUS_BAD_PARAM".
const char* fgGetErrorString(fgStatus_t status);

// Why this thread's last failed call failed. It lasts until the thread's next failure.
const char* fgGetLastErrorMessage(void);

// The library's release, as MAJOR.MINOR.PATCH.
const char* fgGetVersion(void);

// A bool takes one byte.
typedef int32_t fgDataType_t;
enum {
  FG_DATA_DEFAULT = 0,  // Where a dtype is optional.
  FG_DATA_BOOLEAN = 1,
  FG_DATA_INT8 = 2,
  FG_DATA_UINT8 = 3,
  FG_DATA_INT16 = 4,
  FG_DATA_UINT16 = 5,
  FG_DATA_INT32 = 6,
  FG_DATA_UINT32 = 7,
  FG_DATA_INT64 = 8,
  FG_DATA_HALF = 9,
  FG_DATA_BFLOAT16 = 10,
  FG_DATA_FLOAT = 11,
  FG_DATA_DOUBLE = 12,
  FG_DATA_UINT64 = 13,
  FG_DATA_FP8_E4M3 = 14,
  FG_DATA_FP8_E5M2 = 15,
};

// In place of an optional integer.
#define FG_NONE INT64_MIN

// Dims, strides or axes: FG_INTS(2, 3), or FG_NO_INTS.
typedef struct {
  const int64_t* data;
  size_t count;
} fgInts_t;

typedef struct {
  const double* data;
  size_t count;
} fgDoubles_t;

// In C++, a list is evaluated twice, and lasts only to the end of its statement.
// clang-format off
#ifdef __cplusplus
#define FG_MAKE_(type, ...) (type{__VA_ARGS__})
#define FG_LIST_(list, element, ...) \
  (list{std::initializer_list<element>{__VA_ARGS__}.begin(), \
        std::initializer_list<element>{__VA_ARGS__}.size()})
#else
#define FG_MAKE_(type, ...) ((type){__VA_ARGS__})
#define FG_LIST_(list, element, ...) \
  ((list){(element[]){__VA_ARGS__}, sizeof((element[]){__VA_ARGS__}) / sizeof(element)})
#endif
// clang-format on

#define FG_INTS(...) FG_LIST_(fgInts_t, int64_t, __VA_ARGS__)
#define FG_NO_INTS FG_MAKE_(fgInts_t, NULL, 0)
#define FG_ALL_AXES FG_MAKE_(fgInts_t, NULL, SIZE_MAX)

// The size of a named dim.
typedef struct {
  const char* name;
  int64_t size;
} fgSize_t;

// FG_SIZES({"batch", 3}, {"length", 77}), or FG_NO_SIZES.
typedef struct {
  const fgSize_t* data;
  size_t count;
} fgSizes_t;

#define FG_SIZES(...) FG_LIST_(fgSizes_t, fgSize_t, __VA_ARGS__)
#define FG_NO_SIZES FG_MAKE_(fgSizes_t, NULL, 0)

// A struct's size without its last padding, where a later field might go.
// NOLINTNEXTLINE(bugprone-sizeof-expression): the last field may be a pointer.
#define FG_SIZE_THROUGH_(type, last) (offsetof(type, last) + sizeof(((type*)0)->last))

#ifdef __cplusplus
}
#endif

#endif  // FUSEGRAPH_C_TYPES_H_
