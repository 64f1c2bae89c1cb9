/* The module's entry point, and the types of what it and nanobind's back end throw to each other. */
{
  global: PyInit__native; _ZT[IS]N8nanobind*;
  local: *;
};
