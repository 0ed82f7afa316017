/* `connect PORT` makes 500 connections to another host, and prints the CPU seconds that one takes.
   `connect PORT -r` makes one, and reads it to its end. */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static double cpu(void) {
    struct timespec time;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

int main(int count, char **words) {
    static char bytes[1 << 16];
    struct sockaddr_in to = {AF_INET, htons(atoi(words[1])), {inet_addr("198.51.100.1")}};
    struct linger at_once = {1, 0};
    int times = count > 2 ? 1 : 500;
    double started = cpu();
    for (int run = 0; run < times; run++) {
        int connection = socket(AF_INET, SOCK_STREAM, 0);
        if (connect(connection, (struct sockaddr *)&to, sizeof to) != 0) return 1;
        while (count > 2 && recv(connection, bytes, sizeof bytes, 0) > 0) {}
        setsockopt(connection, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
        close(connection);
    }
    return printf("%.9f\n", (cpu() - started) / times) < 0;
}
