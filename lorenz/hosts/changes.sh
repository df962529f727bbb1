# Prints what was changed in the current folder, as a patch. changes.py adds the calls.
#
# A workspace's git config can name programs (filters, fsmonitor, diff drivers, hooks). So its repository is only asked
# for names, and the comparison runs in a scratch one that borrows its objects and has a copy of its index.

own() { git --git-dir=.git "$@"; }

# begin BYTES, where a larger file counts as binary.
begin() {
    largest_text=$1
    unset "${!GIT_@}" CDPATH
    export GIT_ALLOW_PROTOCOL=none GIT_NO_LAZY_FETCH=1  # A partial clone would fetch, through programs of its choice.
    set -o pipefail
    scratch=$(mktemp -d) || exit
    trap finish EXIT
    exec 2>"$scratch/errors"
}

# After a failure, the output ends with a NUL and the last line that a program printed on stderr.
finish() {
    [ $? = 0 ] || { printf '\0'; tail -n 1 "$scratch/errors"; }
    rm -rf "$scratch"
}

baseline() { own rev-parse -q --verify HEAD; }

# The baseline ($1, which may be empty), moved past what was merged in from upstream. A checkout of `workspace.repo`
# has its own, which holds the base and the blockers' work.
starting_point() {
    local base shared branch first newest
    base=$(own rev-parse -q --verify refs/lorenz/start || own rev-parse -q --verify "$1^{commit}")
    for branch in HEAD main master; do
        shared=$(own merge-base HEAD "refs/remotes/origin/$branch") && break
    done
    if [ -n "$shared" ] && { [ -z "$base" ] || own merge-base --is-ancestor "$base" "$shared"; }; then
        # Once the work has landed, upstream holds commits made here. Then take its newest one that is free of them.
        { echo none; own rev-list -g --grep-reflog='^commit' --grep-reflog='(pick)' HEAD; } > "$scratch/mine"
        own rev-list --topo-order "$shared" ${base:+"^$base"} > "$scratch/theirs"
        if first=$(grep -Fxf "$scratch/mine" "$scratch/theirs" | tail -1); then
            own rev-list --ancestry-path "$first..$shared" >> "$scratch/mine"
        fi
        newest=$(grep -m1 -vFxf "$scratch/mine" "$scratch/theirs") && base=$newest
    fi
    echo "$base"
}

# changes FOLDER BASELINE, where FOLDER is empty or ends with a slash.
changes() (
    cd "./$1" || exit
    local base= format=sha1 common= home= ignored= empty path copy
    if [ -e .git ] && common=$(own rev-parse --git-common-dir); then
        home=$(own rev-parse --git-dir) format=$(own rev-parse --show-object-format) base=$(starting_point "$2")
        ignored=$(own config --path core.excludesFile)
    fi
    copy=$(mktemp -d "$scratch/XXXXXX") || exit
    export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
    git init -q --bare --template= --object-format="$format" "$copy" && mkdir "$copy/info" || exit
    if [ -n "$common" ]; then
        (cd "$common/objects" && pwd) > "$copy/objects/info/alternates"
        cp -p "$home/index" "$home"/sharedindex.* "$copy"
        cat "$common/info/exclude" ${ignored:+"$ignored"} > "$copy/info/exclude"
    else
        printf '%s\n' node_modules/ .venv/ __pycache__/ > "$copy/info/exclude"
    fi
    export GIT_DIR=$copy GIT_WORK_TREE=$PWD
    # A file in Git LFS is compared as its pointer, or one that was only touched would show whole.
    ! type -P git-lfs >/dev/null || git config filter.lfs.process 'git-lfs filter-process' || exit
    empty=$(git hash-object -w --stdin < /dev/null) || exit
    # An untracked file goes in with no content, so that git reads it from the folder. `x/` is another repository.
    git ls-files -z --others --exclude-standard --exclude=/.lorenz/ | while IFS= read -r -d '' path; do
        [[ $path == */ ]] || printf '100644 %s\t%s\0' "$empty" "$path"
    done | git update-index -z --index-info || exit
    git -c core.quotePath=false -c core.bigFileThreshold="$largest_text" diff --no-ext-diff --no-textconv \
        --ignore-submodules=dirty --src-prefix="a/$1" --dst-prefix="b/$1" "${base:-$(git hash-object -t tree /dev/null)}" --
)
