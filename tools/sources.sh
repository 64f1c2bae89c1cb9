# Sourced by tools/format and tools/lint with their FILE arguments. Moves to the repository's root,
# puts the pinned linters on PATH, and defines `for_sources`.
# shellcheck shell=bash disable=SC2034

root=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/..
requested=$(if (($#)); then realpath -e --relative-to="$root" -- "$@"; fi)
mapfile -t requested < <(echo -n "$requested")
cd "$root" || exit
linters=$(tools/prefix tools/lint.yml)
PATH=$linters/bin:$PATH

cpp='\.(cc|h|cu|cuh)$'
starlark='(^|/)(BUILD|WORKSPACE)$|\.(bzl|bazel)$'
python='\.py$'
# Without the package, which tests/outside/check_wheel.py checks against its stubs, and its tests.
typed='^(bench|c|ops|tools|python/native|tests/(manual|outside|report))/.*\.py$'
shell='^(dev|\.ci/run|tools/[^.]*)$|\.sh$'

# for_sources REGEX COMMAND...: runs COMMAND on the requested files that match, if there are any.
for_sources() {
  local file files=()
  while IFS= read -r -d '' file; do
    if [[ -f $file && $file =~ $1 ]]; then files+=("$file"); fi
  done < <(git ls-files -z --cached --others --exclude-standard -- "${requested[@]}")
  ((${#files[@]} == 0)) || "${@:2}" "${files[@]}"
}
