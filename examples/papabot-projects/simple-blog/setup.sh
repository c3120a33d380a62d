#!/bin/sh
# Make .venv and install requirements.txt into it, unless that is already done.
set -eu
cd "$(dirname "$0")"

# The stamp is written last, so an interrupted install starts again from nothing.
# It holds the folder's path too, because a virtual environment breaks when moved.
stamp=.venv/.complete
wanted=$(pwd -P && cat requirements.txt)
if [ -x .venv/bin/python ] && [ -f "$stamp" ] && [ "$(cat "$stamp")" = "$wanted" ]; then
    exit 0
fi

echo "Installing requirements.txt into .venv"
rm -f "$stamp"
python3 -m venv --clear .venv
.venv/bin/python -m pip install --quiet --disable-pip-version-check --no-input -r requirements.txt
printf '%s\n' "$wanted" >"$stamp"
