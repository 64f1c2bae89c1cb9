# Defines fusegraph::fusegraph, which brings all of Abseil with it; fusegraph::benchmark, which adds
# fusegraph/bench/register.h and Google Benchmark; and fusegraph::c, for fusegraph/fusegraph_c.h.

if(TARGET fusegraph::fusegraph)
  return()
endif()

get_filename_component(_fusegraph_root "${CMAKE_CURRENT_LIST_DIR}/../../.." REALPATH)
set(_fusegraph_abseil @ABSEIL_FILES@)
list(TRANSFORM _fusegraph_abseil PREPEND "${_fusegraph_root}/lib/")

add_library(fusegraph::fusegraph SHARED IMPORTED)
set_target_properties(fusegraph::fusegraph PROPERTIES
  IMPORTED_LOCATION "${_fusegraph_root}/lib/libfusegraph.so.@VERSION@"
  IMPORTED_SONAME libfusegraph.so.@VERSION@
  INTERFACE_COMPILE_FEATURES cxx_std_20
  INTERFACE_INCLUDE_DIRECTORIES "${_fusegraph_root}/include"
  INTERFACE_LINK_LIBRARIES "-Wl,--push-state,--as-needed;${_fusegraph_abseil};-Wl,--pop-state")

add_library(fusegraph::benchmark SHARED IMPORTED)
set_target_properties(fusegraph::benchmark PROPERTIES
  IMPORTED_LOCATION "${_fusegraph_root}/lib/libfusegraph_benchmark.so.@VERSION@"
  IMPORTED_SONAME libfusegraph_benchmark.so.@VERSION@
  INTERFACE_INCLUDE_DIRECTORIES "${_fusegraph_root}/include/fusegraph_benchmark"
  INTERFACE_LINK_LIBRARIES "fusegraph::fusegraph;${_fusegraph_root}/lib/@BENCHMARK@")

add_library(fusegraph::c SHARED IMPORTED)
set_target_properties(fusegraph::c PROPERTIES
  IMPORTED_LOCATION "${_fusegraph_root}/lib/libfusegraph_c.so.@C_ABI@"
  IMPORTED_SONAME libfusegraph_c.so.@C_ABI@
  INTERFACE_INCLUDE_DIRECTORIES "${_fusegraph_root}/include")

unset(_fusegraph_abseil)
unset(_fusegraph_root)
