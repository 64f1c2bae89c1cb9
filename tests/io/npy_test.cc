#include "fusegraph/io/npy.h"

#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <random>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/status_matchers.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/element.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/tests/io/scratch_folder.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace fusegraph {
namespace {

using absl_testing::StatusIs;
using std::string_literals::operator""s;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

// A file with a dictionary of under 255 bytes, which is not padded.
std::string Npy(std::string_view dictionary, std::string_view elements = "", char version = 1) {
  std::string bytes = "\x93NUMPY"s + version + '\0' + static_cast<char>(dictionary.size() + 1);
  return absl::StrCat(bytes, std::string(version == 1 ? 1 : 3, '\0'), dictionary, "\n", elements);
}

std::string Dictionary(std::string_view descr, std::string_view shape, bool fortran = false) {
  return absl::StrCat("{'descr': '", descr, "', 'fortran_order': ", fortran ? "True" : "False",
                      ", 'shape': ", shape, ", }");
}

// What np.save writes for small arrays: the elements start at byte 128.
std::string AsNumPySaves(std::string dictionary, std::string_view elements) {
  dictionary.resize(117, ' ');
  return Npy(dictionary, elements);
}

std::string BytesOf(const Array& array) {
  return {reinterpret_cast<const char*>(array.bytes().data()), array.bytes().size()};
}

Array ArrayOf(DType dtype, const Dims& dims, std::string_view bytes) {
  const auto* start = reinterpret_cast<const std::byte*>(bytes.data());
  return Array::FromBytes(dtype, dims, {start, start + bytes.size()}).value();
}

Array RandomArray(DType dtype, const Dims& dims, std::mt19937& random) {
  std::string bytes(ir::NumElements(dims) * SizeOf(dtype), '\0');
  for (char& byte : bytes) byte = static_cast<char>(random() % (dtype == DType::kBool ? 2 : 256));
  return ArrayOf(dtype, dims, bytes);
}

// The bytes that should follow the header, found one element at a time.
std::string StoredElements(const Array& array, const WriteNpyOptions& options) {
  const std::string bytes = BytesOf(array);
  const Dims strides = RowMajorStrides(array.dims());
  const int size = SizeOf(array.dtype());
  std::string stored;
  for (int64_t position = 0; position < array.num_elements(); ++position) {
    int64_t source = 0;
    int64_t rest = position;
    for (size_t axis = 0; axis < strides.size(); rest /= array.dims()[axis++]) {
      source += rest % array.dims()[axis] * strides[axis];
    }
    std::string element = bytes.substr((options.fortran_order ? source : position) * size, size);
    if (options.byte_order != std::endian::native) std::ranges::reverse(element);
    stored += element;
  }
  return stored;
}

class NpyTest : public ScratchFolderTest {
 protected:
  absl::StatusOr<Array> Read(std::string_view contents) {
    SetContents(contents);
    return ReadNpy(file());
  }

  void ExpectRefused(std::string_view contents, const std::string& cause) {
    const absl::Status status = Read(contents).status();
    EXPECT_THAT(status.message(), AllOf(StartsWith(file().string() + ": "), HasSubstr(cause)));
  }
};

TEST_F(NpyTest, ReadsAndWritesEachDTypeAsNumPyDoes) {
  const struct {
    DType dtype;
    std::string_view descr;
    std::string element;
    double value;
  } cases[] = {
      {DType::kBool, "|b1", "\x01", 1},
      {DType::kI8, "|i1", "\xfe", -2},
      {DType::kU8, "|u1", "\xfe", 254},
      {DType::kI16, "<i2", "\xfe\xff", -2},
      {DType::kU16, "<u2", "\xfe\xff", 65534},
      {DType::kU32, "<u4", "\xfe\xff\xff\xff", 4294967294},
      {DType::kI32, "<i4", "\xfe\xff\xff\xff", -2},
      {DType::kI32, ">i4", "\0\0\x01\x02"s, 258},
      {DType::kI64, "<i8", "\0\0\0\0\x01\0\0\0"s, 0x1p32},
      {DType::kF16, "<f2", "\0\x3e"s, 1.5},
      {DType::kF16, ">f2", "\x3e\0"s, 1.5},
      {DType::kF32, "<f4", "\0\0\xc0\xbf"s, -1.5},
      {DType::kF64, ">f8", "\x3f\xf8\0\0\0\0\0\0"s, 1.5},
  };
  for (const auto& [dtype, descr, element, value] : cases) {
    SCOPED_TRACE(descr);
    const std::string contents = AsNumPySaves(Dictionary(descr, "(1,)"), element);
    const absl::StatusOr<Array> array = Read(contents);
    ABSL_ASSERT_OK(array.status());
    EXPECT_EQ(array->dtype(), dtype);
    EXPECT_THAT(array->ToDoubles(), ElementsAre(value));

    const std::endian order = descr.starts_with('>') ? std::endian::big : std::endian::little;
    std::filesystem::remove(file());
    ABSL_ASSERT_OK(WriteNpy(file(), *array, {.byte_order = order}));
    EXPECT_EQ(Contents(), contents);
  }
}

TEST_F(NpyTest, FortranOrderStoresTheFirstAxisFastest) {
  const absl::StatusOr<Array> array = Read(Npy(Dictionary("|u1", "(2, 3)", true), "adbecf"));
  ABSL_ASSERT_OK(array.status());
  EXPECT_THAT(array->dims(), ElementsAre(2, 3));
  EXPECT_EQ(BytesOf(*array), "abcdef");
}

TEST_F(NpyTest, EveryLayoutStoresTheRightBytesAndReadsBack) {
  const Dims shapes[] = {{}, {0}, {2, 0, 3}, {5}, {1, 4, 1}, {33, 65}, {3, 1, 4, 2, 5}, {2, 3, 35}};
  std::mt19937 random(1);
  for (const DType dtype : AllDTypes()) {
    if (dtype == DType::kBF16 || ir::IsFloat8(dtype)) continue;  // NumPy has none of these.
    for (const Dims& dims : shapes) {
      for (const bool fortran_order : {false, true}) {
        SCOPED_TRACE(ir::Describe(dtype, dims) + (fortran_order ? " in Fortran order" : ""));
        const Array array = RandomArray(dtype, dims, random);
        const WriteNpyOptions options = {
            .fortran_order = fortran_order,
            .byte_order = random() % 2 ? std::endian::big : std::endian::little,
            .version = static_cast<int>(1 + random() % 3)};
        ABSL_ASSERT_OK(WriteNpy(file(), array, options));
        const std::string contents = Contents();
        EXPECT_EQ(contents[6], options.version);
        EXPECT_EQ(contents.substr(128), StoredElements(array, options));

        const absl::StatusOr<Array> read = ReadNpy(file());
        ABSL_ASSERT_OK(read.status());
        EXPECT_EQ(read->dtype(), dtype);
        EXPECT_EQ(read->dims(), dims);
        EXPECT_EQ(BytesOf(*read), BytesOf(array));
      }
    }
  }
}

TEST_F(NpyTest, ReadsTheHeadersOfOldNumPyAndOfOtherWriters) {
  const std::string_view dictionaries[] = {
      "{'descr': '|u1', 'fortran_order': False, 'shape': (1L, 2L), }        ",
      "{'descr': u'|u1', 'fortran_order': False, 'shape': (1, 2)}",
      "{'descr': '|u1',\n 'fortran_order': False,\n 'shape': (1, 2)}",
      R"({"shape":(1,2,),"fortran_order":False,"descr":"<u1"})",
      " { 'fortran_order' : False , 'descr' : 'u1' , 'shape' : ( 1 , 2 ) } ",
      "{'descr': '=u1', 'fortran_order': True, 'shape': (1, 2)}",
  };
  for (const std::string_view dictionary : dictionaries) {
    for (const char version : {1, 2, 3}) {
      const absl::StatusOr<Array> array = Read(Npy(dictionary, "ab", version));
      ABSL_ASSERT_OK(array.status()) << dictionary;
      EXPECT_THAT(array->dims(), ElementsAre(1, 2));
      EXPECT_EQ(BytesOf(*array), "ab");
    }
  }
}

TEST_F(NpyTest, BoolsBecomeZeroOrOneBothWays) {
  const absl::StatusOr<Array> array = Read(Npy(Dictionary("|b1", "(3,)"), "\0\x02\xff"s));
  ABSL_ASSERT_OK(array.status());
  EXPECT_EQ(BytesOf(*array), "\0\1\1"s);
  ABSL_ASSERT_OK(WriteNpy(file(), ArrayOf(DType::kBool, {3}, "\x80\0\x07"s)));
  EXPECT_EQ(Contents().substr(128), "\1\0\1"s);
}

TEST_F(NpyTest, WidensBF16OnlyWhenAsked) {
  const Array array = ArrayOf(DType::kBF16, {2}, "\xc1\x3f\x80\xff");
  EXPECT_THAT(WriteNpy(file(), array).message(), HasSubstr("no bf16; pass {.bf16_as_f32 = true}"));
  EXPECT_EQ(CountFiles(), 0);
  ABSL_ASSERT_OK(WriteNpy(file(), array, {.bf16_as_f32 = true}));
  EXPECT_EQ(Contents(), AsNumPySaves(Dictionary("<f4", "(2,)"), "\0\0\xc1\x3f\0\0\x80\xff"s));
}

TEST_F(NpyTest, ARefusedWriteNamesTheFileAndLeavesItWhole) {
  SetContents("old");
  EXPECT_EQ(WriteNpy(file(), Array(), {.version = 4}).message(),
            file().string() + ": format version 4 is not 1, 2 or 3");
  EXPECT_EQ(Contents(), "old");
}

TEST_F(NpyTest, SaysWhatToDoAboutOtherDTypes) {
  ExpectRefused(Npy(Dictionary("<f16", "()")), "np.float64");
  ExpectRefused(Npy(Dictionary("<c8", "()")), "complex");
  ExpectRefused(Npy(Dictionary("<V2", "()")), "bfloat16");
  ExpectRefused(Npy(Dictionary("|O", "()")), "pickled");
  ExpectRefused(Npy(Dictionary("<U3", "()")), "text");
  ExpectRefused(Npy(Dictionary("", "()")), "dtype '' is unknown");
  ExpectRefused(Npy("{'descr': [('x', '<f4')], 'fortran_order': False, 'shape': ()}"),
                "structured");
}

TEST_F(NpyTest, NamesOtherKindsOfFile) {
  ExpectRefused("", "empty");
  ExpectRefused("PK\x03\x04", ".npz");
  ExpectRefused("version https://git-lfs.github.com/spec/v1\noid sha256:", "git lfs pull");
  ExpectRefused("\x80\x04\x95", "pickle");
  ExpectRefused("\x1f\x8b\x08", "gzip");
  ExpectRefused("1,2\n3,4\n", R"(not a .npy file: it starts with "1,2\n3,4\n")");
  ExpectRefused(Npy("{}", "", 4), "version 4.0");
}

TEST_F(NpyTest, RefusesWhatIsNotAFile) {
  EXPECT_THAT(ReadNpy(file()), StatusIs(absl::StatusCode::kNotFound, HasSubstr(file().string())));
  EXPECT_THAT(ReadNpy(folder()).status().message(), HasSubstr("Is a directory"));
  ASSERT_EQ(mkfifo(file().c_str(), 0600), 0);
  EXPECT_THAT(ReadNpy(file()).status().message(), HasSubstr("not a regular file"));
}

TEST_F(NpyTest, RefusesMalformedHeaders) {
  ExpectRefused(Npy("{'descr': '<f4', 'shape': ()}"), "lacks 'fortran_order'");
  ExpectRefused(Npy("{'shape': (), 'shape': ()}"), "repeated key 'shape'");
  ExpectRefused(Npy("{'fortran_order': 1}"), "expected True or False");
  ExpectRefused(Npy("{'descr"), "expected a string");
  ExpectRefused(Npy(Dictionary("<f4", "()") + "x"), "expected the end");
  ExpectRefused(Npy(Dictionary("<f4", "(2 3)")), "expected , or )");
  ExpectRefused(Npy(Dictionary("<f4", "(-1,)")), "expected a dim");
  ExpectRefused(Npy(Dictionary("<f4", "(99999999999999999999,)")), "expected a dim");
}

TEST_F(NpyTest, RefusesHugeClaimsWithoutAllocatingThem) {
  ExpectRefused("\x93NUMPY\x02\0\xff\xff\xff\xff{"s, "claims 4294967295 bytes");
  ExpectRefused(Npy(Dictionary("<f8", "(1000000, 1000000)"), "x"),
                "truncated: f64[1000000, 1000000] takes 8000000000000 bytes, but 1 follow");
  ExpectRefused(Npy(Dictionary("<f8", "(4294967296, 4294967296)")), "overflows");
}

TEST_F(NpyTest, RefusesEveryTruncationAndAnySurplus) {
  for (const char version : {1, 2}) {
    const std::string whole = Npy(Dictionary("<f2", "(2,)"), "abcd", version);
    for (size_t size = 1; size < whole.size(); ++size) {
      ExpectRefused(whole.substr(0, size), "truncated");
    }
    ExpectRefused(whole + whole, "several arrays");
  }
}

TEST_F(NpyTest, ADamagedHeaderIsRefusedOrStillFitsTheElements) {
  const std::string whole = Npy(Dictionary("<i4", "(2, 3)", true), std::string(24, 'x'));
  for (size_t at = 0; at < whole.size() - 24; ++at) {
    for (const char byte : "\0\xff '\"(),:{}09"s) {
      std::string damaged = whole;
      damaged[at] = byte;
      const absl::StatusOr<Array> array = Read(damaged);
      if (array.ok()) {
        EXPECT_EQ(BytesOf(*array), std::string(24, 'x')) << damaged;
      } else {
        EXPECT_THAT(array.status().message(), StartsWith(file().string()));
      }
    }
  }
}

using NpyDeathTest = NpyTest;

TEST_F(NpyDeathTest, AFileLargerThanMemoryGivesAStatus) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "AddressSanitizer cannot run under a limit on address space";
#endif
  constexpr rlim_t kLimit = 1 << 30;
  const std::string header = Npy(Dictionary("|u1", absl::StrCat("(", kLimit, ",)")));
  SetContents(header);
  std::filesystem::resize_file(file(), header.size() + kLimit);  // A hole: it takes no disk.
  const auto read_under_limit = [&] {
    const rlimit limit = {kLimit, kLimit};
    setrlimit(RLIMIT_AS, &limit);
    std::cerr << ReadNpy(file()).status();
    std::_Exit(0);
  };
  EXPECT_EXIT(read_under_limit(), testing::ExitedWithCode(0),
              "RESOURCE_EXHAUSTED: .*file: out of host memory for 1073741824 bytes. Destroy");
}

}  // namespace
}  // namespace fusegraph
