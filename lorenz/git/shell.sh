# The shell through which a checkout runs git on its host. It keeps to bash 3.2 and the POSIX tools.
#
# A workspace's git config can name programs: filters, hooks, fsmonitor, a signer. So its own repository (`own`) is used
# only for refs. Whatever reads or writes files runs in a scratch repository that shares its objects.

git() { command git -c core.hooksPath=/dev/null -c core.fsmonitor= -c gc.auto=0 -c maintenance.auto=false "$@"; }

# A partial clone would fetch, through programs of its choice.
own() { GIT_ALLOW_PROTOCOL=none GIT_NO_LAZY_FETCH=1 git --git-dir=.git "$@"; }

# Before a ref is written. Recent git also takes hooks from the config, whatever core.hooksPath says.
disable_configured_hooks() {
    local key count=0
    while IFS= read -r key; do
        [ -n "$key" ] || continue
        export "GIT_CONFIG_KEY_$count=${key%.*}.enabled" "GIT_CONFIG_VALUE_$count=false" GIT_CONFIG_COUNT=$((count + 1))
        count=$((count + 1))
    done <<<"$(own config --name-only --get-regexp '^hook\..*\.event$')"
}

# serve FOLDER END: a request is the size of its input, a line of shell, a NUL and the input. The answer is the output,
# END and the status. The scratch folder is in FOLDER, which is on the workspace's disk.
serve() {
    set -o pipefail
    mkdir -p "$1" && scratch=$(mktemp -d "$1/XXXXXX") || return
    trap 'rm -rf "$scratch"' EXIT
    local size request input
    printf '%s000' "$2"
    while IFS= read -r size && IFS= read -r -d '' request; do
        input=/dev/null
        [ "$size" = 0 ] || { input=$scratch/input; head -c "$size" >"$input"; } || return
        [ ! -s "$scratch/errors" ] || mv -f "$scratch/errors" "$scratch/last-errors"
        (eval "$request") <"$input" 2>"$scratch/errors"
        printf '%s%03d' "$2" $?
    done
}

# Prints, each ended by a NUL: the git folder, the common one, the object format, HEAD's commit and branch, and then
# the files that tell of an unfinished operation. It fails if the repository is damaged.
inspect() {
    local facts folder head branch name
    facts=$(own rev-parse --path-format=absolute --git-dir --git-common-dir --show-object-format) || return
    branch=$(own symbolic-ref -q HEAD)
    if head=$(own rev-parse -q --verify HEAD); then own cat-file -e "$head^{tree}"; else [ -n "$branch" ]; fi || return
    while IFS= read -r name; do printf '%s\0' "$name"; done <<<"$facts"
    printf '%s\0' "$head" "$branch"
    folder=${facts%%$'\n'*}
    for name in rebase-merge rebase-apply MERGE_HEAD CHERRY_PICK_HEAD REVERT_HEAD sequencer BISECT_START; do
        [ ! -e "$folder/$name" ] || printf '%s\0' "$name"
    done
}

# Otherwise writing into .git could change files elsewhere.
is_self_contained() {
    local each
    for each in .git .git/{config,index,info,info/exclude,lfs,logs,logs/HEAD,objects,objects/info,packed-refs} \
        .git/{objects/info/alternates,refs,refs/heads,shallow}; do [ ! -L "$each" ] || return; done
    [ -d .git ] && [ ! -e .git/commondir ]
}

# Prints each of these files that is there.
contents() {
    local path
    for path in "$@"; do [ ! -f "$path" ] || cat "$path" || return; done
}

# put PATH MODE, with the content as input. It goes through no symlink, and is all or nothing.
# If a `symlink` or a `folder` is in the way, it writes nothing, and prints that word, a NUL and the path.
put() {
    local folder=$1
    while [ "$folder" != "${folder%/*}" ] && folder=${folder%/*}; do
        [ ! -L "$folder" ] || { printf 'symlink\0%s' "$folder"; return; }
    done
    [ ! -L "$1" ] || rm -f "$1"
    [ ! -d "$1" ] || { printf 'folder\0%s' "$1"; return; }
    cat >"$scratch/put" && chmod "$2" "$scratch/put" && { [ -d "${1%/*}" ] || mkdir -p "${1%/*}"; } &&
        mv -f "$scratch/put" "$1"
}

# Deletes and prints the locks that a killed git left.
clear_locks() {
    find .git \( -path '.git/objects/??' -o -path .git/lfs \) -prune -o \
        -type f \( -name '*.lock' -o -name packed-refs.new \) -print -exec rm -f {} +
}
