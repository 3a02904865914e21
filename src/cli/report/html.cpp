#include <boost/algorithm/string/replace.hpp>
#include <nlohmann/json.hpp>

#include "cli/report/output.hpp"
#include "cli/report/page.hpp"

namespace weft::cli::report {

// The page's script puts all of this in as text. Inside a script element, only "<" could start markup.
std::string as_html(const JobReport& report) {
  using Json = nlohmann::json;
  const Json words{{"headline", headline(report)}, {"findings", find_findings(report)}};
  std::string data = "[" + as_json(report) + "," + words.dump(-1, ' ', true, Json::error_handler_t::replace) + "]";
  boost::replace_all(data, "<", "\\u003c");
  return boost::replace_first_copy(std::string(report_page), "REPORT_DATA", data);
}

}  // namespace weft::cli::report
