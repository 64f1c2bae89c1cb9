// Writes the sample in today's format, to be kept beside those of earlier versions.

#include <iostream>

#include "fusegraph/io/saved/saved.h"
#include "fusegraph/tests/saved/sample.h"

int main(int argc, char** argv) {
  namespace fg = fusegraph;
  const absl::Status status =
      argc == 2 ? fg::SaveFor(fg::Target::Cpu(1), fg::test::SampleGraph(), argv[1],
                              {.buckets = {{"batch", {3}}, {"length", {5}}}})
                : absl::InvalidArgumentError("usage: write_sample FILE");
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
