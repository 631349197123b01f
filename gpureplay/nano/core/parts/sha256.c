/* SHA-256 (FIPS 180-4), written for size. Only a build that pins its recording needs it. */

/* Fractions of the square roots of the first 8 primes, and of the cube roots of the first 64. */
static const uint32_t initial[8] = {
    0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19,
};
static const uint32_t constants[64] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2,
};

static uint32_t rotate(uint32_t x, unsigned right)
{
    return x >> right | x << (32 - right);
}

/* The message is the data, a one bit, zeros, and the length in bits: `total` bytes in all. */
static uint8_t message_byte(const uint8_t *data, size_t size, uint64_t total, uint64_t index)
{
    if (index < size)
        return data[index];
    if (total - index <= 8)
        return (uint8_t)((uint64_t)size << 3 >> 8 * (total - index - 1));
    return index == size ? 0x80 : 0;
}

static void compress(uint32_t digest[8], uint32_t schedule[64])
{
    enum {
        A,
        B,
        C,
        D,
        E,
        F,
        G,
        H
    };
    uint32_t v[8];

    for (unsigned t = 16; t < 64; t++) {
        const uint32_t x = schedule[t - 15], y = schedule[t - 2];

        schedule[t] = schedule[t - 16] + (rotate(x, 7) ^ rotate(x, 18) ^ x >> 3) + schedule[t - 7] +
                      (rotate(y, 17) ^ rotate(y, 19) ^ y >> 10);
    }
    copy_bytes(v, digest, sizeof v);
    for (unsigned t = 0; t < 64; t++) {
        const uint32_t t1 = v[H] + (rotate(v[E], 6) ^ rotate(v[E], 11) ^ rotate(v[E], 25)) +
                            ((v[E] & v[F]) ^ (~v[E] & v[G])) + constants[t] + schedule[t];
        const uint32_t t2 = (rotate(v[A], 2) ^ rotate(v[A], 13) ^ rotate(v[A], 22)) +
                            ((v[A] & v[B]) ^ (v[A] & v[C]) ^ (v[B] & v[C]));

        for (unsigned i = H; i > A; i--)
            v[i] = v[i - 1];
        v[E] += t1;
        v[A] = t1 + t2;
    }
    for (unsigned i = A; i <= H; i++)
        digest[i] += v[i];
}

static void sha256(const uint8_t *data, size_t size, uint32_t digest[8])
{
    const uint64_t total = ((uint64_t)size + 1 + 8 + 63) / 64 * 64;
    uint32_t schedule[64], bits = 0;

    copy_bytes(digest, initial, sizeof initial);
    for (uint64_t index = 0; index < total; index++) {
        bits = bits << 8 | message_byte(data, size, total, index);
        schedule[index % 64 / 4] = bits;
        if (index % 64 == 63)
            compress(digest, schedule);
    }
}
