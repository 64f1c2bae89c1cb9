/* What Triton looks up. The copy of the C API stays private. */
{
  global: TRITONBACKEND_*;
  local: *;
};
