goal: Write count.sh, which prints how many lines of its standard input are not empty.
checks:
  - test "$(printf 'a\n\nb' | sh count.sh)" = 2
  - test "$(sh count.sh </dev/null)" = 0
