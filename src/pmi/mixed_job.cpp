#include "pmi/mixed_job.hpp"

#include <thread>

namespace weft::pmi {

namespace {

void publish(Connection& hydra, const Job::Place& place, const std::string& name, const char* value) {
  hydra.ask({"publish_name", {{"service", "weft-" + place.id + "-" + name}, {"port", value}}});
}

}  // namespace

void announce_bridge(Connection& hydra, const Job::Place& place) {
  if (place.rank == 0 || place.rank == place.size - 1) {
    publish(hydra, place, std::to_string(place.rank), "bridged");
  }
}

bool are_both_ends_bridged(Connection& hydra, const Job::Place& place,
                           const std::function<std::chrono::seconds()>& patience) {
  using namespace std::chrono_literals;
  const auto is_published = [&](const std::string& name, std::string_view value) {
    return hydra.ask({"lookup_name", {{"service", "weft-" + place.id + "-" + name}}}).find("port") == value;
  };
  const auto are_both_there = [&] {
    return is_published("0", "bridged") && is_published(std::to_string(place.size - 1), "bridged");
  };
  const auto start = std::chrono::steady_clock::now();
  bool is_bridged = are_both_there();
  for (std::chrono::steady_clock::duration waited{}; !is_bridged && (waited < 1s || waited < patience());
       waited = std::chrono::steady_clock::now() - start) {
    std::this_thread::sleep_for(1ms + waited / 8);
    is_bridged = are_both_there();
  }
  // A name keeps its first value.
  publish(hydra, place, "verdict", is_bridged ? "bridged" : "direct");
  return !is_published("verdict", "direct");
}

}  // namespace weft::pmi
