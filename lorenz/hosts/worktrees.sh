# For worktrees.py. It keeps to bash 3.2 and the POSIX tools.
# A worktree's `.git` is a file that names its entry in the repository, and that entry's `gitdir` names the file.

# target FILE: the path that such a file names.
target() {
  local path
  [ -f "$1" ] && path=$(cat "$1") || return
  path=${path#gitdir: }
  case $path in /*) printf %s "$path" ;; *) printf %s "${1%/*}/$path" ;; esac
} 2>/dev/null

# is_linked GIT_FILE: the repository agrees that this is its worktree. An agent can write anything into the file.
is_linked() {
  [ "$(target "$(target "$1")/gitdir")" -ef "$1" ]
}

# save FOLDER COPIES
save() {
  local link entry copy count=0
  cd -P "$1" && rm -rf "$2" || return
  while IFS= read -r -d '' link; do
    [ -f "$link" ] && [ ! -L "$link" ] && is_linked "$link" || continue
    entry=$(cd -P "$(target "$link")" && pwd) copy=$2/$((count += 1))
    (umask 077 && mkdir -p "$copy") || return
    case $entry in
      "$PWD"/*) entry=.${entry#"$PWD"} ;; # The repository moves too.
      *) cp -Rp "$entry" "$copy/entry" || return ;;
    esac
    printf '%s\0' "$link" "$entry" >"$copy/paths" || return
  done < <(find . -name node_modules -prune -o -name .git -prune -print0 2>/dev/null)
}

# relink FOLDER COPIES
relink() {
  local copy link entry
  cd -P "$1" || return
  for copy in "$2"/*; do
    { IFS= read -r -d '' link && IFS= read -r -d '' entry; } <"$copy/paths" || return
    link=$PWD${link#.}
    [ -f "$link" ] && ! is_linked "$link" || continue
    if [ ! -d "$copy/entry" ]; then
      entry=$PWD${entry#.}
    elif [ ! -d "${entry%/worktrees/*}" ]; then
      continue # The repository is gone. The files are all that is left.
    elif ! cmp -s "$entry/gitdir" "$copy/entry/gitdir" || [ -e "$(target "$entry/gitdir")" ]; then
      # The entry was pruned, and its name may be another worktree's by now.
      while [ -e "$entry" ]; do entry=${entry}1; done
      mkdir -p "${entry%/*}" && cp -Rp "$copy/entry" "$entry" || return
    fi
    printf '%s\n' "$link" >"$entry/gitdir" && printf 'gitdir: %s\n' "$entry" >"$link" || return
  done
  rm -rf "$2"
}
