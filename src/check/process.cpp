#include "src/check/process.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstring>
#include <tuple>

namespace repro::check {
namespace {

std::atomic<pid_t> running_child = 0;
std::string last_words;

void end_by_signal(int signal, siginfo_t* origin, void* /*context*/) {
  // A terminal sends its signal to the child too.
  if (const pid_t child = running_child; child > 0 && origin->si_code == SI_USER) kill(child, signal);
  std::ignore = write(STDERR_FILENO, last_words.data(), last_words.size());
  raise(signal);
}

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
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
  std::signal(SIGCHLD, SIG_DFL);  // If our parent ignored it, the exit status would be lost.

  pid_t child = 0;
  const int error = posix_spawnp(&child, command.front().c_str(), &actions, &attributes,
                                 pointers_to(command).data(), pointers_to(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return fmt::format("could not be started: {}", std::strerror(error));

  int status = 0;
  running_child = child;
  const bool awaited = waitpid(child, &status, 0) == child;
  running_child = 0;
  if (!awaited) return fmt::format("could not be awaited: {}", std::strerror(errno));
  if (WIFSIGNALED(status))
    return fmt::format("was killed by signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)));
  if (WEXITSTATUS(status) != 0) return fmt::format("exited with status {}", WEXITSTATUS(status));
  return std::nullopt;
}

void on_interruption(const std::string& farewell) {
  last_words = farewell;
  for (const int signal : {SIGINT, SIGTERM}) {
    struct sigaction action = {};
    sigaction(signal, nullptr, &action);
    if (action.sa_handler == SIG_IGN) continue;
    action.sa_sigaction = end_by_signal;
    action.sa_flags = static_cast<int>(SA_SIGINFO | SA_RESETHAND);
    sigaction(signal, &action, nullptr);
  }
}

}  // namespace repro::check
