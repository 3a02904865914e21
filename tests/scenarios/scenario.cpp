#include "scenarios/scenario.hpp"

#include <malloc.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <system_error>
#include <thread>

namespace weft::test {

void Scenario::SetUp() {
  WEFT_REQUIRE_NODES(3);
  get_info();  // libfabric takes long to start, which children are spared if they inherit it started.
}

void Scenario::TearDown() {
  for (const std::string& node : std::set(changed_)) {
    if (node == "switch") {
      run(node, "for port in n1 n2 n3; do ip link set $port master br0; done");
      continue;
    }
    run(node, R"sh(
      nft flush ruleset
      for link in $(ls /sys/class/net); do
        case $link in lo | eth0) ;; *) ip link delete $link ;; esac
      done
      ip address flush dev eth0
      ip neighbour flush all
      ip address add dev eth0 10.77.0.)sh" +
                  node.substr(1) + "/24");
  }
}

std::string Scenario::run(const std::string& node, const std::string& script) {
  changed_.insert(node);
  FILE* shell = popen(("\"$WEFT_NSH\" " + node + " sh -es 2>&1 <<'END'\n" + script + "\nEND").c_str(), "re");
  require(shell == nullptr ? -1 : 0, "popen");
  std::string output;
  for (int character = 0; (character = fgetc(shell)) != EOF;) {
    output += static_cast<char>(character);
  }
  if (pclose(shell) != 0) {
    throw std::runtime_error("on " + node + ", " + script + "\nfailed: " + output);
  }
  return output;
}

void Scenario::add_link(const std::string& name, const std::string& first, const std::string& second) {
  links_ += 2;
  run(first, "ip link add " + name + " index " + std::to_string(1000 + links_) + " up type veth peer name " + name +
                 " index " + std::to_string(1001 + links_) + " netns $(cat /run/weft/" + second + ")");
  run(second, "ip link set " + name + " up");
  for (const std::string& node : {first, second}) {
    doze_until([&] { return mentions(run(node, "ip link show " + name), "state UP"); }, "a new link's carrier");
  }
}

void Scenario::unplug(const std::string& node) { run("switch", "ip link set " + node + " nomaster"); }

void Scenario::plug_in(const std::string& node) { run("switch", "ip link set " + node + " master br0"); }

size_t Scenario::reset_connections(const std::string& node) {
  return occurrences(run(node, "ss -HtnK state established 2>/dev/null"), "\n");
}

std::string Scenario::connections(const std::string& node) { return run(node, "ss -Htn state established"); }

void Scenario::filter(const std::string& node, const std::string& rule) {
  run(node, "nft 'table inet scenario { chain in { type filter hook input priority 0; " + rule + "; }; }'");
}

int require(long result, const char* what) {
  if (result < 0) {
    throw std::system_error(errno, std::generic_category(), what);
  }
  return static_cast<int>(result);
}

bool is_stopped(pid_t process) {
  const std::filesystem::directory_iterator threads("/proc/" + std::to_string(process) + "/task");
  return std::all_of(begin(threads), end(threads),
                     [](const auto& thread) { return thread_state(std::stoi(thread.path().filename())) == 'T'; });
}

void stop(const Child& child) {
  require(kill(child.pid(), SIGSTOP), "stopping a child");
  siginfo_t state{};
  require(waitid(P_PID, static_cast<id_t>(child.pid()), &state, WSTOPPED | WEXITED | WNOWAIT), "waitid");
}

void resume(const Child& child) { require(kill(child.pid(), SIGCONT), "resuming a child"); }

void doze_until(const std::function<bool()>& condition, const char* what, Clock::duration limit) {
  const Deadline deadline(what, limit);
  const auto drowsy = Clock::now() + 5ms;
  while (!condition()) {
    deadline.check();
    progress();
    if (Clock::now() > drowsy) {
      std::this_thread::sleep_for(200us);
    }
  }
}

void doze(Clock::duration duration) {
  const auto end = Clock::now() + duration;
  doze_until([&] { return Clock::now() > end; }, "time to pass", duration + patience);
}

double seconds(Clock::duration duration) { return std::chrono::duration<double>(duration).count(); }

void report(const std::string& what, double value, const char* unit) {
  printf("[ MEASURED ] %s: %.2f %s\n", what.c_str(), value, unit);
}

size_t settled_resident_bytes() {
  malloc_trim(0);
  return resident_bytes();
}

size_t occurrences(const std::string& text, const std::string& part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + part.size())) {
    ++count;
  }
  return count;
}

}  // namespace weft::test
