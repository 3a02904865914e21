// Preloaded, it prints the name of each process that is given to PR_SET_PTRACER, also where the kernel has no Yama.
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { set_ptracer = 0x59616d61 };

int prctl(int option, unsigned long first, unsigned long second, unsigned long third, unsigned long fourth) {
  char text[64];
  snprintf(text, sizeof text, "/proc/%lu/comm", first);
  FILE* const name = option == set_ptracer ? fopen(text, "r") : NULL;
  if (name != NULL) {
    dprintf(STDOUT_FILENO, "ptracer %s", fgets(text, sizeof text, name));
    fclose(name);
  }
  return (int)syscall(SYS_prctl, option, first, second, third, fourth);
}
