#include "src/check/report/reports.hpp"

#include <unistd.h>

#include <fstream>

#include "src/check/diff/progress.hpp"
#include "src/dumps/faults.hpp"
#include "src/support/command_line.hpp"
#include "src/support/output_file.hpp"

namespace repro::check {

void require_place_for_page(const std::filesystem::path& path) {
  namespace fs = std::filesystem;
  const fs::path place = fs::exists(path) ? path : path.parent_path() / ".";
  if (access(place.c_str(), W_OK) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot write " + path.string());
  // As in `diff --html a.npy b.npy c.npy`, where the page's name was left out.
  std::string start(5, '\0');
  const bool has_content =
      fs::is_regular_file(path) && std::ifstream(path).read(start.data(), std::ssize(start)).gcount() > 0;
  if (fs::is_directory(path) || (has_content && start != "<!DOC"))
    dumps::refuse("--html would replace {}, which is not a page", path.string());
}

int emit_reports(const DiffResult& result, const DiffOptions& options) {
  if (options.html) {
    require_place_for_page(*options.html);
    const std::string page = html_report(result);
    support::write_file(*options.html, {std::as_bytes(std::span(page))});
  }
  const char* no_colour = std::getenv("NO_COLOR");
  const bool colour = is_terminal(STDOUT_FILENO) && (no_colour == nullptr || *no_colour == '\0');
  support::print_report(options.json ? json_report(result) : text_report(result, {options.list_all, colour}));
  return result.first_failure() == nullptr ? 0 : support::kExitDifferent;
}

}  // namespace repro::check
