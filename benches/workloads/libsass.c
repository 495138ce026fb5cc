// Compiles a style sheet that has variables, mixins, loops and extensions, and prints the CSS.

#include <sass/context.h>

#include <stdio.h>

static const char SHEET[] =
    "$base: #336699;"
    "@function width($n) { @return percentage($n / 200); }"
    "@mixin box($n) { width: width($n); color: lighten($base, $n / 10); }"
    "%cell { float: left; }"
    "@for $n from 1 through 200 {"
    "  .column-#{$n} { @extend %cell; @include box($n); a:hover & { top: 2px * $n; } }"
    "}";

int main(void) {
  struct Sass_Data_Context *job = sass_make_data_context(sass_copy_c_string(SHEET));
  if (sass_compile_data_context(job))
    return 1;
  puts(sass_context_get_output_string(sass_data_context_get_context(job)));
  sass_delete_data_context(job);
  return 0;
}
