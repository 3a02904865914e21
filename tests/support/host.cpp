#include "support/host.hpp"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <rdma/fi_ext.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "support/fabric.hpp"
#include "support/progress.hpp"

namespace weft::test {
namespace {

std::mutex log_mutex;
std::string log_text;

fi_ops_log log_operations{
    .size = sizeof(fi_ops_log),
    .enabled = [](const fi_provider*, fi_log_level level, fi_log_subsys, uint64_t) -> int {
      return level == FI_LOG_WARN;
    },
    .ready = [](const fi_provider*, fi_log_level level, fi_log_subsys, uint64_t, uint64_t*) -> int {
      return level == FI_LOG_WARN;
    },
    .log =
        [](const fi_provider* provider, fi_log_level, fi_log_subsys, const char*, int, const char* message) {
          if (std::string_view(provider->name) != "core") {
            const std::lock_guard lock(log_mutex);
            log_text += message;
          }
        },
};
fid_logging logger{.ops = &log_operations};

}  // namespace

Setting::Setting(const char* name, const char* value) : name_(name) {
  if (const char* previous = getenv(name)) {
    previous_ = previous;
  }
  value != nullptr ? setenv(name, value, 1) : unsetenv(name);
}

Setting::~Setting() { previous_ ? setenv(name_.c_str(), previous_->c_str(), 1) : unsetenv(name_.c_str()); }

StderrCapture::StderrCapture() : original_(dup(STDERR_FILENO)), file_(memfd_create("stderr", MFD_CLOEXEC)) {
  dup2(file_, STDERR_FILENO);
}

StderrCapture::~StderrCapture() {
  dup2(original_, STDERR_FILENO);
  close(original_);
  close(file_);
}

std::string StderrCapture::text() const {
  std::ifstream file("/proc/self/fd/" + std::to_string(file_));
  return {std::istreambuf_iterator<char>(file), {}};
}

LogCapture::LogCapture() {
  WEFT_CHECK(fi_import_log(api_version, 0, &logger));
  const std::lock_guard lock(log_mutex);
  log_text.clear();
}

LogCapture::~LogCapture() { close_fid(&logger.fid); }

std::string LogCapture::text() const {
  const std::lock_guard lock(log_mutex);
  return log_text;
}

void refuse_system_calls(std::initializer_list<long> numbers, int error) {
  std::vector<sock_filter> filter{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
  for (const long number : numbers) {
    filter.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, static_cast<uint32_t>(number), 0, 1));
    filter.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | static_cast<uint32_t>(error)));
  }
  filter.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
  const sock_fprog program{static_cast<uint16_t>(filter.size()), filter.data()};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program) != 0) {
    throw std::system_error(errno, std::generic_category(), "seccomp");
  }
}

size_t open_descriptors() {
  // The listing holds one descriptor itself.
  return static_cast<size_t>(std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {})) - 1;
}

size_t resident_bytes() {
  size_t total_pages = 0;
  size_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> total_pages >> resident_pages;
  return resident_pages * static_cast<size_t>(getpagesize());
}

std::chrono::nanoseconds processor_time() {
  timespec time{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

char thread_state(pid_t thread) {
  std::string status;
  std::getline(std::ifstream("/proc/" + std::to_string(thread) + "/stat"), status);
  // The state follows the program's name, which is in parentheses.
  return status.empty() ? 'Z' : status.at(status.rfind(')') + 2);
}

bool is_asleep(pid_t thread) {
  const char state = thread_state(thread);
  return state == 'S' || state == 'Z';
}

void await_sleep(pid_t thread) {
  for (const Deadline deadline("a thread to fall asleep"); !is_asleep(thread); deadline.check()) {
    std::this_thread::sleep_for(200us);
  }
}

void await_rest(const std::function<void()>& idle) {
  for (const Deadline deadline("this process to come to rest");; deadline.check()) {
    const auto start = Clock::now();
    const auto used_before = processor_time();
    idle();
    if (processor_time() - used_before < (Clock::now() - start) / (sanitized ? 10 : 100)) {
      return;
    }
  }
}

}  // namespace weft::test
