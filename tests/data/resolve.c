/* Prints the first IPv4 address of a name, as the C library finds it. */
#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>

int main(int count, char **words) {
    struct addrinfo *found, hints = {.ai_family = AF_INET};
    if (count < 2 || getaddrinfo(words[1], NULL, &hints, &found) != 0) return 1;
    return puts(inet_ntoa(((struct sockaddr_in *)found->ai_addr)->sin_addr)) < 0;
}
