// The signals that are sent to end a program.
#pragma once

#include <unistd.h>

#include <array>
#include <csignal>
#include <string>
#include <tuple>

#include "src/support/output_file.hpp"

namespace repro::support {

// But for those that the program was started to ignore, as by nohup.
inline sigset_t ending_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGALRM, SIGUSR1, SIGUSR2, SIGXCPU}) {
    struct sigaction action = {};
    sigaction(signal, nullptr, &action);
    if (action.sa_handler != SIG_IGN) sigaddset(&signals, signal);
  }
  return signals;
}

// From now on they remove any half-written file, and print `farewell`, before they end the program.
inline void clean_up_on_ending_signals(const std::string& farewell = "") {
  static std::string last_words;
  last_words = farewell;
  struct sigaction action = {};
  action.sa_handler = [](int signal) {
    remove_partial_file();
    std::ignore = write(STDERR_FILENO, last_words.data(), last_words.size());
    raise(signal);
  };
  action.sa_flags = static_cast<int>(SA_RESETHAND);
  action.sa_mask = ending_signals();
  for (int signal = 1; signal < NSIG; ++signal) {
    if (sigismember(&action.sa_mask, signal) == 1) sigaction(signal, &action, nullptr);
  }
}

}  // namespace repro::support
