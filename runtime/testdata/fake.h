/* What tests can see of driver.c. */
#include <stdint.h>

/* A device address is a host address with these bits flipped, which no CPU can map. */
#ifndef FAKE_NUMBER
#define FAKE_NUMBER 1
#endif
#define FAKE_TAG ((uintptr_t)FAKE_NUMBER << 53)

typedef struct {
  _Atomic int held, allocations, copies, launches, replays;
  int fail_in; /* if set, the call that is this many from now fails */
  void *_Atomic stream;
} fake_state;

extern fake_state fake;
