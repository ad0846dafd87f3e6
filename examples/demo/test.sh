test "$(sh add.sh 2 3)" = 5 && echo "1 passed"
