# shellcheck shell=bash
# Completion for weft. Verbs and options are read from --help, so they are those of the installed version.

_weft() {
  local weft=$1 word=$2 previous=$3 verb=${COMP_WORDS[1]} help index choices
  if ((COMP_CWORD == 1)); then
    help=$("$weft" --help)
    choices=$(sed -n '/^Subcommands:/,/^$/s/^  \([a-z][a-z-]*\).*/\1/p' <<<"$help")
    mapfile -t COMPREPLY < <(compgen -W "$choices --help --version" -- "$word")
    return
  fi
  help=$("$weft" "$verb" --help 2>/dev/null | grep '^  -')

  # In the help, the name of an option's value is in capitals, unlike the "Excludes:" that may follow a flag.
  # The first word that is neither an option nor its value starts the program, whose arguments are not weft's.
  for ((index = 2; index < COMP_CWORD; ++index)); do
    if [[ ${COMP_WORDS[index]} != -* && ! $help =~ [\ ,]"${COMP_WORDS[index - 1]}"\ [A-Z]{2} ]]; then
      return
    fi
  done

  if [[ $previous == -* && $help =~ [\ ,]"$previous"\ [A-Z]{2,}(:\{([^}]*)\})? ]]; then
    mapfile -t COMPREPLY < <(compgen -W "${BASH_REMATCH[2]//,/ }" -- "$word")
  elif [[ $word == -* ]]; then
    choices=$(cut -d ' ' -f 3 <<<"$help" | tr , ' ')
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
  elif [[ $verb == exec || $verb == env || $verb == doctor ]] && [[ $word != */* ]]; then
    mapfile -t COMPREPLY < <(compgen -c -- "$word")
  fi
}

complete -o default -F _weft weft
