/* A library that one plugin needs and cannot find. */
int absent_value = 1;
