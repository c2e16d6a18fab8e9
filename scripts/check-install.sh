#!/bin/sh
# Installs the committed HEAD as a user would, with `go install ...@commit`, and
# runs its demo outside the checkout. Git is pointed at this repository.
set -eu

module=$(go list -m)
commit=$(git rev-parse HEAD)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

git init --quiet --bare --initial-branch=main "$scratch/origin"
git -C "$scratch/origin" config receive.shallowUpdate true
git push --quiet "$scratch/origin" HEAD:refs/heads/main
cd "$scratch"
GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$scratch/origin.insteadOf" GIT_CONFIG_VALUE_0="https://$module" \
	GIT_ALLOW_PROTOCOL=file GOPRIVATE="$module" GOBIN="$scratch" go install "$module/cmd/bridge@$commit"
./bridge version
./bridge demo
