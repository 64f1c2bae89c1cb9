#include <iostream>

#include "fusegraph/tests/examples/tiny_bert.h"

int main() { std::cout << fusegraph::test::TinyBert(); }
