# All that runs on a host, beside the user's own commands. It is sent with each connection and never stored.
# It keeps to bash 3.2 and the POSIX tools.

# Prints "PID" for each process whose environment has the marker, then "PID PARENT SESSION" for every living one.
processes() {
  if [ -r /proc/self/stat ]; then
    grep -l "$1" /proc/[0-9]*/environ | cut -d/ -f3
    cat /proc/[0-9]*/stat | awk '{ pid = $1; sub(/^.*\) /, ""); if ($1 != "Z" || $18 > 1) print pid, $2, $4 }'
  else # macOS shows no session, so the group stands in.
    ps -axwwE -o pid=,ppid=,pgid=,stat=,command= | while read -r pid parent group state rest; do
      case $rest in *"$1"*) echo "$pid" ;; esac
      case $state in Z*) ;; *) echo "$pid $parent $group" ;; esac
    done
  fi 2>/dev/null
}

# tree MARKER [PID...]: those processes, their descendants and whatever shares a session with one. Never this shell.
tree() {
  { processes "$1"; shift; printf '%s\n' "$@"; } | awk -v self=$$ '
    NF == 1 { found[$1] }
    NF == 3 { parent[$1] = $2; session[$1] = $3 }
    END {
      ours[self]
      for (grown = 1; grown--; )
        for (pid in parent) if (!(pid in ours) && (parent[pid] in ours)) { ours[pid]; grown = 1 }
      for (grown = 1; grown--; )
        for (pid in parent) {
          if ((pid in ours) || (pid in printed)) continue
          if ((pid in found) || (parent[pid] in printed) || (session[pid] in sessions)) {
            print pid; printed[pid]; grown = 1
            if (session[pid] != session[self]) sessions[session[pid]]
          }
        }
    }' | sort
}

# end_tree MARKER GRACE: SIGTERM, then SIGKILL, until nothing is left that this user may signal.
end_tree() {
  local pids= before= signal=TERM deadline=$((SECONDS + $2))
  while pids=$(tree "$1" $pids) && [ -n "$pids" ]; do
    kill -$signal $pids 2>/dev/null || [ "$pids" != "$before" ] || break
    before=$pids signal=CONT
    [ $SECONDS -le $deadline ] || signal=KILL
    sleep 0.05
  done
}

# guard MARKER GRACE LIMIT: answers heartbeats, and ends the tree when they stop.
# A beat may have been long on its way. It proves only that its sender got the answer before, so time counts from that.
guard() {
  trap '' HUP PIPE
  local answered=$SECONDS left=$3
  while [ $left -gt 0 ] && read -r -t $left; do
    left=$((answered + $3 - SECONDS)) answered=$SECONDS
    [ $left -le $3 ] || left=$3
    echo
  done
  end_tree "$1" "$2"
}

# serve END: runs each request, and follows its output with END, its status and its complaints.
serve() {
  export LC_ALL=C
  local request complaint
  while IFS= read -r -d '' request; do
    { complaint=$(eval "$request" 2>&1 >&3); } 3>&1
    printf '%s%s %s\0' "$1" $? "$complaint"
  done
}

kind() {
  if [ -L "$1" ]; then printf symlink; elif [ -d "$1" ]; then printf folder
  elif [ -e "$1" ]; then printf file; else printf missing; fi
}

real_path() {
  if [ -d "${1:-/}" ]; then cd -P "${1:-/}" && printf %s "$PWD"; else real_path "${1%/*}" && printf /%s "${1##*/}"; fi
}

list_folder() {
  [ -e "$1" ] || return 44
  cd "$1" && ls >/dev/null || return
  shopt -s dotglob nullglob
  for name in *; do printf '%s/' "$name"; kind "./$name"; printf /; done
}

make_private() {
  mkdir -p -m 700 "$1" && chmod 700 "$1"
}

make_new_folder() {
  local complaint
  complaint=$(mkdir "$1" 2>&1) && printf made && return
  case $complaint in *"File exists" | *"No such file or directory") ;; *) echo "$complaint" >&2; return 1 ;; esac
}

read_file() {
  [ -e "$1" ] || return 44
  cat "$1"
}

# write_file PATH UNFINISHED MODE SIZE: the content follows the request, and is read whatever becomes of it.
write_file() {
  umask 077
  { [ "$4" = 0 ] || head -c "$4"; } | { cat >"$2" || { cat >/dev/null; false; }; } &&
    [ $(wc -c <"$2") = "$4" ] && chmod "$3" "$2" && rename "$2" "$1" && return
  rm -f "$2"
  return 1
}

# mv would move into a folder, or into a link to one.
rename() {
  if [ -d "$2" ]; then
    [ -L "$2" ] || { echo "$2: Is a directory" >&2; return 1; }
    rm -f "$2"
  fi
  mv -f "$1" "$2"
}

unlink_file() {
  [ "$(kind "$1")" = folder ] || rm -f "$1"
}

remove() {
  rm -rf "$1" 2>/dev/null || { chmod -R u+rwx "$1"; rm -rf "$1"; }
}
