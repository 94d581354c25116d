# Runs kopf, which it first installs into the user's cache.
set -eu
version=1.45.2
packages=${XDG_CACHE_HOME:-$HOME/.cache}/fencecheck-examples/kopf-$version-$(python3 -c 'import sys; print(sys.implementation.cache_tag)')
if [ ! -e "$packages/ready" ]; then
  # Two runs may install at once, so each has a folder of its own and the first link wins.
  mkdir -p "$packages"
  own=$(mktemp -d "$packages/XXXXXX")
  python3 -m pip install --quiet --target "$own" "kopf==$version"
  ln -sn "$own" "$packages/ready" || rm -r "$own"
fi
PYTHONPATH=$packages/ready exec python3 -m kopf "$@"
