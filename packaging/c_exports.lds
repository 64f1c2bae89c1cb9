/* The C API, whose ABI is stable. A function that must change gets a new version beside its old. */
FUSEGRAPH_1 {
  global: fg[A-Z]*;
  local: *;
};
