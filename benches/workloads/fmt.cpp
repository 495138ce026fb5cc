// Formats numbers and text through the shared library, into strings, a file and the console.

#include "digest.h"

#include <fmt/format.h>
#include <fmt/os.h>

#include <cerrno>
#include <locale>

namespace {

struct Thousands : std::numpunct<char> {
  char do_thousands_sep() const override { return '\''; }
  std::string do_grouping() const override { return "\3"; }
};

} // namespace

int main() {
  std::locale::global(std::locale(std::locale::classic(), new Thousands));
  auto Report = fmt::output_file("report.txt");
  for (int Row = 0; Row < 120000; ++Row) {
    int Count = int(random_below(1 << 24)) - (1 << 23);
    double Share = Count / (1.0 + random_below(9999));
    std::string Line = fmt::format("{0:+9} {0:#x} {0:#026b} {0:L} ", Count);
    Line += fmt::format("{0} {0:.3f} {0:12.5e} {0:g} {0:a} {1} ", Share, float(Share));
    Line += fmt::format("{name:*^{width}.4} {0} {1:?}", Row % 3 == 0, "tab\t",
                        fmt::arg("name", "Malm\u00f6"), fmt::arg("width", 4 + Row % 9));
    add_text(Line.c_str());
    if (Row % 1000 == 0)
      Report.print("{:>6}: {}\n", Row, Line);
    if (Row % 30000 == 0)
      fmt::print("{} {:.30f}\n", Line, Share);
  }
  Report.close();
  fmt::print("the report has {} bytes\n", fmt::file("report.txt", fmt::file::RDONLY).size());

  try {
    add_text(fmt::format(fmt::runtime("{:d}"), "text").c_str());
  } catch (const std::runtime_error &Error) {
    fmt::print("{}\n", Error.what());
  }
  fmt::print("{}\n", fmt::system_error(ENOENT, "cannot open {}", "missing.txt").what());
  fmt::print("digest {:x}\n", digest);
}
