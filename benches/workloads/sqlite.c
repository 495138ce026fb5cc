// Fills a database in memory, then indexes, joins, sorts and changes it, and prints the answers.

#include "sqlite3.h"

#include <stdio.h>

static const char *const SCRIPT =
    "CREATE TABLE t(id INTEGER PRIMARY KEY, bucket, name, amount);"
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 50000)"
    "  INSERT INTO t SELECT i, i * 7919 % 997, printf('name%x', i * 104729 % 65521), i % 113 / 4.0"
    "  FROM n;"
    "CREATE INDEX by_name ON t(name);"
    "SELECT count(*), sum(a.amount) FROM t a JOIN t b ON a.name = b.name WHERE a.bucket < 500;"
    "SELECT bucket, sum(amount) FROM t GROUP BY bucket ORDER BY 2 DESC, 1 LIMIT 3;"
    "UPDATE t SET name = upper(name) WHERE name LIKE '%a%f_';"
    "DELETE FROM t WHERE bucket % 3 = 0;"
    "SELECT count(DISTINCT name), min(name), max(name) FROM t;"
    "PRAGMA integrity_check;";

static int print(void *unused, int count, char **values, char **names) {
  for (int index = 0; index < count; ++index)
    printf("%s%c", values[index], index + 1 < count ? ' ' : '\n');
  return 0;
}

int main(void) {
  sqlite3 *database;
  return sqlite3_open(":memory:", &database) || sqlite3_exec(database, SCRIPT, print, NULL, NULL);
}
