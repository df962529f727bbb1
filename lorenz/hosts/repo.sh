# Makes a workspace's checkout, and keeps its work. repo.py sets the variables and adds the call.
#
#   source  the repository's URL, or its absolute path        cache   this machine's bare copy of it
#   branch  the workspace's branch                            keeper  where branches are kept: the path, or the cache
#
# The cache has the source's branches under refs/remotes/origin/. A workspace is a whole repository and no worktree, so
# that committing writes nothing outside it. It keeps to bash 3.2.

set -o pipefail
unset CDPATH GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_COMMON_DIR GIT_OBJECT_DIRECTORY GIT_NAMESPACE
export GIT_TERMINAL_PROMPT=0

fail() { echo "$*" >&2; exit 1; }
tell() { printf '\nlorenz-says %s\n' "$*"; }

# Nothing that git leaves running may inherit the lock.
git() { command git -c core.hooksPath=/dev/null -c core.fsmonitor= -c gc.autoDetach=false "$@" 9>&-; }
own() { git --git-dir=.git "$@"; }
cached() { git --git-dir="$cache" "$@"; }
kept() { if [ "$keeper" = "$cache" ]; then cached "$@"; else git -C "$keeper" "$@"; fi; }
commit_of() { "$1" rev-parse -q --verify "$2^{commit}"; }
holds() { "$1" merge-base --is-ancestor "$3" "$2" 2>/dev/null; }  # holds REPOSITORY TIP COMMIT

# The kernel frees this lock however its holder dies, so any lock file that git left in the cache is stale.
lock_cache() {
    mkdir -p "${cache%/*}" && exec 9>>"$cache.lock" || exit
    if command -v flock >/dev/null; then flock 9; else perl -e 'open(F, ">>&=9") && flock(F, 2) or die "flock: $!"'; fi || exit
    if [ -d "$cache" ]; then
        find "$cache" -path "$cache/objects/??" -prune -o \( -name '*.lock' -o -name packed-refs.new -o -name 'tmp_*' \) \
            -type f -exec rm -f {} +
    else
        local format=sha1
        [ "$keeper" = "$cache" ] || format=$(kept rev-parse --show-object-format) || exit
        rm -rf "$cache.new" && git init -q --bare --template= --object-format="$format" "$cache.new" &&
            git --git-dir="$cache.new" config gc.pruneExpire never &&  # Workspaces may borrow its objects.
            mv "$cache.new" "$cache" || exit
    fi
}

fetches() { cat "$cache/fetches" 2>/dev/null | grep -x '[0-9][0-9]*' || echo 0; }

refresh_cache() {
    local before login=() head=
    before=$(fetches)
    lock_cache
    [ -n "$base" ] || head=+HEAD:refs/lorenz/head
    # The second fetch to end since then also began since then, so runs that start together share it.
    [ "$(fetches)" -lt $((before + 2)) ] || [ -z "$(base_commit)" ] || return 0
    [ -z "$LORENZ_GIT_USER$LORENZ_GIT_PASSWORD" ] || login=(-c credential.helper= -c "credential.$source.helper=!f() {
        printf 'username=%s\npassword=%s\n' \"\$LORENZ_GIT_USER\" \"\$LORENZ_GIT_PASSWORD\"; }; f")
    cached "${login[@]}" fetch -q --prune --update-shallow -- "$source" \
        '+refs/heads/*:refs/remotes/origin/*' '+refs/tags/*:refs/tags/*' $head ||
        fail "Check that workspace.repo is a git repository with a commit, and that this machine may read it."
    echo $(($(fetches) + 1)) > "$cache/fetches"
}

base_commit() {
    if [ -z "$base" ]; then commit_of cached refs/lorenz/head
    else commit_of cached "refs/remotes/origin/$base" || commit_of cached "$base"; fi
}

# Where earlier work ends: the kept branch, or what had to be kept beside it and only adds to it.
earlier_work() {
    local tip= each
    for each in $(for place in refs/heads refs/remotes/origin; do
        cached for-each-ref --sort=refname --format='%(objectname)' "$place/$branch" "$place/$branch+[0-9a-f]*"
    done); do
        if [ -z "$tip" ] || holds cached "$each" "$tip"; then tip=$each; fi
    done
    echo "$tip"
}

check_out() {
    local start tip known how=--shared key value
    [ "$keeper" = "$cache" ] || [ -e "$source" ] ||
        fail "There is nothing at that path on this machine. Correct workspace.repo; on workers, give a URL."
    refresh_cache
    start=$(base_commit) || fail "It has no branch, tag or commit named $base. Correct workspace.base."
    tip=$(earlier_work)
    [ -z "$tip" ] || start=$(cached merge-base "$start" "$tip" || echo "$tip")
    known=$(commit_of kept "refs/heads/$branch")
    # Hard links cost as little as borrowing, and still work where only the workspace is mounted.
    if ln "$cache/config" .probe 2>/dev/null; then rm .probe; how=--local; fi
    git -c init.defaultBranch="$branch" clone -q $how --no-checkout --origin origin -- "$cache" . 2>&1 |
        { grep -v '^warning: ' || true; } || exit
    own fetch -q --prune --update-shallow -- "$cache" '+refs/remotes/origin/*:refs/remotes/origin/*' \
        '+refs/tags/*:refs/tags/*' "${tip:-$start}" || exit
    exec 9>&-
    own remote set-url origin "$source" && own update-ref refs/lorenz/start "$start" || exit
    [ -z "$known" ] || own update-ref refs/lorenz/known "$known"
    [ -z "$base" ] || ! commit_of own "refs/remotes/origin/$base" >/dev/null ||
        own symbolic-ref refs/remotes/origin/HEAD "refs/remotes/origin/$base"
    for key in user.name=Lorenz user.email=lorenz@localhost; do  # Without them git refuses to commit.
        value=$(kept config "${key%=*}") || value=${key#*=}
        own config "${key%=*}" >/dev/null && [ "$keeper" = "$cache" ] || own config "${key%=*}" "$value" || exit
    done
    own checkout -q --no-track -B "$branch" "${tip:-$start}" || exit
    [ -z "$tip" ] || tell continued
}

# The tree of all that is not ignored. It needs neither the workspace's index lock nor a merge to be finished.
snapshot() (
    export GIT_INDEX_FILE=$scratch/index
    if [ -f .git/index ]; then cp -p .git/index "$GIT_INDEX_FILE"; else own read-tree "${head:---empty}"; fi || exit
    own -c advice.addEmbeddedRepo=false add -A -- . "$@" && own write-tree
)

# A commit holds only the name of an inner repository's commit, so work in there would be lost.
refuse_inner_work() {
    local entry path
    own ls-tree -r -z "$1" | while IFS= read -r -d '' entry; do
        path=${entry#*$'\t'}
        [[ $entry == 160000* && -e $path/.git ]] || continue
        [ -z "$(git -C "$path" status --porcelain 2>&1; git -C "$path" rev-list -1 HEAD --branches --not --remotes --tags 2>&1)" ] ||
            fail "$path is a repository of its own, with work that is not pushed. Push it, or delete that folder."
    done
}

open_keeper() {
    local into path
    if [ "$keeper" = "$cache" ]; then lock_cache; else kept rev-parse --git-dir >/dev/null || exit; fi
    [ -d .git/lfs/objects ] || return 0
    into=$(cd "$keeper" && cd "$(kept rev-parse --git-common-dir)" && pwd)/lfs || exit
    (cd .git/lfs && find objects -type f) | while IFS= read -r path; do
        [ -e "$into/$path" ] || { mkdir -p "$into/${path%/*}" && cp ".git/lfs/$path" "$into/$path.new" &&
            mv "$into/$path.new" "$into/$path"; } || exit
    done || exit
}

# send COMMIT BRANCH [+]. git refuses to move a branch that is checked out or, without the +, to drop commits from it.
send() {
    kept -c protocol.version=2 -c gc.auto=0 -c maintenance.auto=false fetch -q --no-tags --no-write-fetch-head \
        --no-recurse-submodules -- "$PWD/.git" "$3$1:refs/heads/$2" && holds kept "refs/heads/$2" "$1" && tell "kept $2"
}

# Brings the kept branch to a commit. It fails if that would disturb whoever has the branch, or has changed it.
advance() {
    local old known sent merged force=
    old=$(commit_of kept "refs/heads/$branch") known=$(commit_of own refs/lorenz/known)
    sent=$(commit_of own refs/lorenz-sent)
    if [ -z "$old" ]; then
        [ "$1" != "$(commit_of own refs/lorenz/start)" ] || return 0
        [ "$1" != "$sent" ] ||  # Merged and deleted after a review, it need not come back.
            merged=$(kept for-each-ref --count=1 --contains "$1" --format='%(refname:lstrip=2)' refs/heads 2>/dev/null)
        [ -z "$merged" ] || { tell "kept $merged"; return; }
    elif [ "$old" = "$sent" ] && [ "$old" != "$1" ] && { [ -z "$known" ] || holds own "$1" "$known"; }; then
        force=+  # Only this workspace's own commits are replaced, as after an amend or a rebase.
    elif holds kept "$old" "$1"; then
        tell "kept $branch"
        return
    elif [ "$1" = "$(commit_of own refs/lorenz/start)" ]; then
        return 0
    elif [ -n "${sent:-$known}" ] && ! holds kept "$old" "${sent:-$known}"; then
        return 1  # Someone has set it back. It stays there, though git would move it forward.
    fi
    send "$1" "$branch" $force && own update-ref refs/lorenz-sent "$1"
}

# After a run: what is committed, for a person to review. The workspace still has it all, so nothing is set beside.
offer() {
    local head
    own symbolic-ref -q HEAD >/dev/null && head=$(commit_of own HEAD) || return 0  # Not in the middle of a rebase.
    open_keeper
    advance "$head" || { commit_of kept "refs/heads/$branch" >/dev/null && tell held; }
}

keep() {
    local head tree tip old each
    head=$(commit_of own HEAD)
    own rev-parse --git-dir >/dev/null || fail "Its .git is gone or damaged."
    scratch=$(mktemp -d) || exit
    trap 'rm -rf "$scratch"' EXIT
    tree=$(snapshot "$@") && refuse_inner_work "$tree" || exit
    open_keeper
    old=$(commit_of kept "refs/heads/$branch")
    if [ -n "$head" ] && [ "$tree" = "$(own rev-parse "$head^{tree}")" ]; then
        tip=$head
    elif [ -n "$old" ] && [ "$(kept show -s --no-show-signature --format='%T %P' "$old")" = "$tree $head" ]; then
        tip=$old  # An earlier try got this far.
    else
        tip=$(GIT_AUTHOR_NAME=Lorenz GIT_AUTHOR_EMAIL=lorenz@localhost GIT_COMMITTER_NAME=Lorenz \
            GIT_COMMITTER_EMAIL=lorenz@localhost own commit-tree --no-gpg-sign ${head:+-p "$head"} \
            -m "Keep the uncommitted work of ${branch#lorenz/}" "$tree") || exit
    fi
    advance "$tip" 2>/dev/null || { send "$tip" "$branch+${tip:0:8}" && tell diverted; } || exit
    for each in $(own for-each-ref --format='%(objectname)' refs/heads | sort -u; own rev-list -g refs/stash 2>/dev/null); do
        [ -z "$(own rev-list -1 "$each" --not $head --remotes --glob='refs/lorenz/*' 2>&1)" ] ||
            send "$each" "$branch+other-${each:0:8}" || exit
    done
}
