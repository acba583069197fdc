extern int root_value;

int value(void) {
    return root_value;
}
