/* Prints how many of 64 CPUs the control groups in the file argv[1], mounted at argv[2], allow. */
#include "runtime.c"

int main(int argc, char **argv) { return argc != 3 || printf("%ld", within_groups(64, argv[1], argv[2])) < 0; }
