// Prints the CRC-32 of a file, as zip and gzip compute it.

#include <inttypes.h>
#include <stdio.h>

int main(int argc, char **argv) {
    FILE *file = argc == 2 ? fopen(argv[1], "rb") : NULL;
    if (!file) {
        perror(argc == 2 ? argv[1] : "expected one file");
        return 1;
    }

    uint32_t table[256];
    for (uint32_t byte = 0; byte < 256; byte++) {
        table[byte] = byte;
        for (int bit = 0; bit < 8; bit++) table[byte] = table[byte] >> 1 ^ (table[byte] & 1 ? 0xedb88320 : 0);
    }

    static unsigned char block[1 << 16];
    uint32_t crc = UINT32_MAX;
    uint64_t size = 0;
    for (size_t count; (count = fread(block, 1, sizeof block, file)) > 0; size += count) {
        for (size_t i = 0; i < count; i++) crc = crc >> 8 ^ table[(crc ^ block[i]) & 0xff];
    }
    if (ferror(file)) {
        perror(argv[1]);
        return 1;
    }
    printf("{\"crc32\": \"%08" PRIx32 "\", \"size\": %" PRIu64 "}\n", ~crc, size);
}
