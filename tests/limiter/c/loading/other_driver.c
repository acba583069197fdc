// A driver that doesn't suit the machine.
int cuInit(unsigned flags) {
    return 803;
}
