// The checked siglongjmp refuses to leave a fiber's stack.
#undef _FORTIFY_SOURCE

#include "jit/faults.h"

#include <csetjmp>

namespace treadle::jit {
namespace {

constexpr int signals[] = {SIGSEGV, SIGBUS, SIGFPE};

std::mutex trap_mutex;
struct sigaction outer_actions[NSIG];
thread_local sigjmp_buf* landing = nullptr;

void handle(int signal, siginfo_t* info, void* context) {
  const bool is_fault = info->si_code > 0;
  if (is_fault && landing != nullptr) siglongjmp(*landing, signal);
  const struct sigaction& outer = outer_actions[signal];
  if (outer.sa_handler == SIG_DFL || outer.sa_handler == SIG_IGN) {
    sigaction(signal, &outer, nullptr);
    if (!is_fault) raise(signal);  // A fault comes again by itself.
  } else if ((outer.sa_flags & SA_SIGINFO) != 0) {
    outer.sa_sigaction(signal, info, context);
  } else {
    outer.sa_handler(signal);
  }
}

}  // namespace

FaultTrap::FaultTrap() : lock_(trap_mutex) {
  struct sigaction action{};
  action.sa_sigaction = handle;
  action.sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK;
  for (const int signal : signals) sigaction(signal, &action, &outer_actions[signal]);
}

FaultTrap::~FaultTrap() {
  for (const int signal : signals) sigaction(signal, &outer_actions[signal], nullptr);
}

int FaultTrap::run(void (*work)(const void*), const void* context) {
  const struct Disarm {
    ~Disarm() { landing = nullptr; }
  } disarm;
  sigjmp_buf here;
  if (const int signal = sigsetjmp(here, 0)) return signal;
  landing = &here;
  work(context);
  return 0;
}

}  // namespace treadle::jit
