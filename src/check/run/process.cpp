#include "src/check/run/process.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstring>
#include <set>
#include <thread>

#include "src/support/ending_signals.hpp"

namespace repro::check {
namespace {

std::vector<pid_t> list_children() {
  std::vector<pid_t> children;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", ignored)) {
    const auto process = static_cast<pid_t>(std::strtol(entry.path().filename().c_str(), nullptr, 10));
    // Only a child can be waited for.
    siginfo_t state = {};
    if (process > 0 && waitid(P_PID, process, &state, WEXITED | WNOHANG | WNOWAIT) == 0)
      children.push_back(process);
  }
  return children;
}

// Passes the signal on, and kills what has not ended after a while. As each process ends, its children become
// ours.
void end_descendants(pid_t child, const siginfo_t& signal) {
  using namespace std::chrono_literals;
  const auto deadline = std::chrono::steady_clock::now() + 3s;
  // A terminal sends these to the child too.
  const bool has_heard =
      signal.si_code == SI_KERNEL && (signal.si_signo == SIGINT || signal.si_signo == SIGQUIT);
  if (!has_heard) kill(child, signal.si_signo);
  std::set<pid_t> told{child};
  for (pid_t ended = 0; (ended = waitpid(-1, nullptr, WNOHANG)) >= 0;) {
    if (ended > 0) continue;
    const auto now = std::chrono::steady_clock::now();
    if (now > deadline + 1s) return;  // It is not ours to kill.
    for (const pid_t process : list_children()) {
      if (now > deadline) kill(process, SIGKILL);
      if (told.insert(process).second) kill(process, signal.si_signo);
    }
    std::this_thread::sleep_for(10ms);
  }
}

// While it lasts, the signals that would end us wait to be taken by `wait_for`.
class HeldSignals {
 public:
  HeldSignals() : held_(support::ending_signals()) {
    sigaddset(&held_, SIGCHLD);
    sigprocmask(SIG_BLOCK, &held_, &before);
  }
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;
  ~HeldSignals() { sigprocmask(SIG_SETMASK, &before, nullptr); }

  // Returns its status. Nothing if it was interrupted, or cannot be awaited.
  std::optional<int> wait_for(pid_t child) {
    while (true) {
      int status = 0;
      const pid_t ended = waitpid(-1, &status, WNOHANG);
      if (ended == child) return status;
      if (ended < 0) return std::nullopt;
      siginfo_t signal = {};
      if (ended > 0 || sigwaitinfo(&held_, &signal) < 0 || signal.si_signo == SIGCHLD) continue;
      end_descendants(child, signal);
      raise(signal.si_signo);
      return std::nullopt;
    }
  }

  sigset_t before{};

 private:
  sigset_t held_;
};

std::vector<std::string> environment_with(const Variables& variables) {
  std::vector<std::string> entries;
  for (char** inherited = environ; *inherited != nullptr; ++inherited) {
    const std::string entry = *inherited;
    if (!variables.contains(entry.substr(0, entry.find('=')))) entries.push_back(entry);
  }
  for (const auto& [name, value] : variables) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  for (std::size_t i = 0; i < strings.size(); ++i) pointers[i] = strings[i].data();
  return pointers;
}

}  // namespace

std::optional<std::string> run_process(std::vector<std::string> command, const Variables& variables,
                                       const std::optional<std::filesystem::path>& standard_output) {
  std::vector<std::string> environment = environment_with(variables);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  if (standard_output) {
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, standard_output->c_str(),
                                     O_WRONLY | O_CREAT | O_EXCL, 0666);
  } else {
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  }
  // We ignore this signal, and the command would inherit that.
  sigset_t restored;
  sigemptyset(&restored);
  sigaddset(&restored, SIGXFSZ);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigdefault(&attributes, &restored);
  HeldSignals signals;
  posix_spawnattr_setsigmask(&attributes, &signals.before);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  std::signal(SIGCHLD, SIG_DFL);  // If our parent ignored it, the exit status would be lost.

  pid_t child = 0;
  const int error = posix_spawnp(&child, command.front().c_str(), &actions, &attributes,
                                 pointers_to(command).data(), pointers_to(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return fmt::format("could not be started: {}", std::strerror(error));

  const std::optional<int> ending = signals.wait_for(child);
  if (!ending) return "was interrupted";
  const int status = *ending;
  if (WIFSIGNALED(status))
    return fmt::format("was killed by signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)));
  if (WEXITSTATUS(status) != 0) return fmt::format("exited with status {}", WEXITSTATUS(status));
  return std::nullopt;
}

}  // namespace repro::check
