"""extract.py PAGE.md...: prints a test for each page, which runs its code and checks its output.

A page's `cpp` blocks, in order, are one program that ends with `main`, and its `text` blocks are
what that prints. Compilers and statuses give lines as in that program, and call it PAGE.cc.
"""

import re
import sys
from pathlib import Path

INCLUDE = re.compile("^#include .*", re.M)

TEST = """
namespace {name}_page {{
#line 1 "{name}.cc"
{program}
}}

TEST(ManualTest, {title}PrintsWhatItShows) {{
  testing::internal::CaptureStdout();
  const int exit_code = {name}_page::Main();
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
    # Blank lines stand in for the includes, which must be outside the page's namespace.
    program = re.sub(INCLUDE, "", joined_blocks(page, "cpp"))
    # Only the real `main` may leave its result out.
    program = program.replace("int main()", "int Main()").rstrip()[:-1] + "return 0; }"
    name = page.stem.lower().replace("-", "_")
    output = joined_blocks(page, "text")
    return TEST.format(
        name=name, title=name.title().replace("_", ""), program=program, output=output
    )


def source_of(pages: list[Path]) -> str:
    includes = {'#include "gtest/gtest.h"'}
    for page in pages:
        includes.update(re.findall(INCLUDE, joined_blocks(page, "cpp")))
    return "\n".join([*sorted(includes), *map(test_of, pages)])


if __name__ == "__main__":
    sys.stdout.buffer.write(source_of([Path(page) for page in sys.argv[1:]]).encode())
