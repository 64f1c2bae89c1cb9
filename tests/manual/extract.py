"""extract.py PAGE.md...: prints a test for each page, which runs its code and checks its output.

A page's `cpp` blocks, in order, are one program that ends with `main`, and its `text` blocks are
what that prints. Compilers and statuses give lines as in that program, and call it PAGE.cc.
"""

import re
import sys
from pathlib import Path

TEST = """
namespace {name}_page {{
#line 1 "{name}.cc"
{program}
}}

TEST(ManualTest, {title}PrintsWhatItShows) {{
  testing::internal::CaptureStdout();
  const int exit_code = {name}_page::main();
  EXPECT_EQ(testing::internal::GetCapturedStdout(), R"shown({output})shown");
  EXPECT_EQ(exit_code, 0);
}}
"""


def joined_blocks(page: Path, language: str) -> str:
    blocks = re.findall(rf"^```{language}\n(.*?)^```$", page.read_text("utf-8"), re.M | re.S)
    if not blocks:
        sys.exit(f"{page} has no {language} block")
    return "".join(blocks)


def test_of(page: Path) -> str:
    program = joined_blocks(page, "cpp")
    # Included once outside the page's namespace, a header adds nothing inside it.
    includes = "".join(re.findall(r"^#include .*\n", program, re.M))
    # Only the real `main` may leave this out.
    program = program.rstrip()[:-1] + "return 0; }"
    name = page.stem.lower()
    output = joined_blocks(page, "text")
    return includes + TEST.format(name=name, title=name.title(), program=program, output=output)


if __name__ == "__main__":
    tests = "".join(test_of(Path(page)) for page in sys.argv[1:])
    sys.stdout.buffer.write(f'#include "gtest/gtest.h"\n{tests}'.encode())
