"""The hashes by which TensorFlow sorts strings into buckets: FarmHash's, and SipHash-2-4."""

from __future__ import annotations

_MASK = (1 << 64) - 1
_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F


def _word(data: bytes, at: int, width: int = 8) -> int:
    at %= len(data)
    return int.from_bytes(data[at : at + width], "little")


def _turn(x: int, bits: int) -> int:
    x &= _MASK
    return (x >> bits | x << 64 - bits) & _MASK


def _mix(x: int) -> int:
    x &= _MASK
    return x ^ x >> 47


def _pair(u: int, v: int, factor: int) -> int:
    return _mix((v ^ _mix((u ^ v) * factor)) * factor) * factor & _MASK


def _tiny(data: bytes) -> int:
    n = len(data)
    factor = _K2 + 2 * n
    if n >= 8:
        a, b = _word(data, 0) + _K2, _word(data, -8)
        return _pair(_turn(b, 37) * factor + a, (_turn(a, 25) + b) * factor, factor)
    if n >= 4:
        return _pair(n + (_word(data, 0, 4) << 3), _word(data, -4, 4), factor)
    if n:
        return (
            _mix((data[0] + (data[n >> 1] << 8)) * _K2 ^ (n + (data[-1] << 2)) * _K0) * _K2 & _MASK
        )
    return _K2


def _short(data: bytes) -> int:
    """For 17 to 64 bytes."""
    factor, has_middle = _K2 + 2 * len(data), len(data) > 32
    a, b = _word(data, 0) * (_K2 if has_middle else _K1), _word(data, 8)
    c, d = _word(data, -8) * factor, _word(data, -16) * _K2
    y = _turn(a + b, 43) + _turn(c, 30) + d
    z = _pair(y, a + _turn(b + _K2, 18) + c, factor)
    if not has_middle:
        return z
    e, f = _word(data, 16) * factor, _word(data, 24)
    g, h = (y + _word(data, -32)) * factor, (z + _word(data, -24)) * factor
    return _pair(_turn(e + f, 43) + _turn(g, 30) + h, e + _turn(f + a, 18) + g, factor)


def _absorb(block: bytes, a: int, b: int) -> tuple[int, int]:
    w, x, y, z = (_word(block, at) for at in (0, 8, 16, 24))
    total = a + w + x + y
    return (total + z) & _MASK, (_turn(b + a + w + z, 21) + _turn(total, 44) + a + w) & _MASK


def _long(data: bytes) -> int:
    y = 81 * _K1 + 113
    x, z, v, w = 81 * _K2 + _word(data, 0), _mix(y * _K2 + 113) * _K2, (0, 0), (0, 0)
    whole, rest = divmod(len(data) - 1, 64)
    factor, weight = _K1, 1
    for i in range(whole + 1):
        block = data[64 * i : 64 * i + 64]
        if i == whole:  # The last 64 bytes, which may overlap the block before.
            block, factor, weight = data[-64:], _K1 + ((z & 0xFF) << 1), 9
            w = (w[0] + rest, w[1])
            v = (v[0] + w[0], v[1])
            w = (w[0] + v[0], w[1])
        x = _turn(x + y + v[0] + _word(block, 8), 37) * factor ^ w[1] * weight
        y = _turn(y + v[1] + _word(block, 48), 42) * factor + v[0] * weight + _word(block, 40)
        z = _turn(z + w[0], 33) * factor
        v = _absorb(block, v[1] * factor, x + w[0])
        w = _absorb(block[32:], z + w[1], y + _word(block, 16))
        x, z = z, x
    return _pair(
        _pair(v[0], w[0], factor) + _mix(y) * _K0 + z, _pair(v[1], w[1], factor) + x, factor
    )


def fingerprint(data: bytes) -> int:
    return _tiny(data) if len(data) <= 16 else _short(data) if len(data) <= 64 else _long(data)


def _sip_round(a: int, b: int, c: int, d: int) -> tuple[int, int, int, int]:
    a, c = a + b & _MASK, c + d & _MASK
    a, b, d = _turn(a, 32), _turn(b, 51) ^ a, _turn(d, 48) ^ c
    a, c = a + d & _MASK, c + b & _MASK
    return a, _turn(b, 47) ^ c, _turn(c, 32), _turn(d, 43) ^ a


def sip_hash(data: bytes, *key: int) -> int:
    seeds = (int.from_bytes(word) for word in b"somepseu dorandom lygenera tedbytes".split())
    a, b, c, d = (seed ^ part & _MASK for seed, part in zip(seeds, key * 2, strict=True))
    padded = data + bytes(7 - len(data) % 8) + bytes([len(data) % 256])
    for word in (_word(padded, at) for at in range(0, len(padded), 8)):
        a, b, c, d = _sip_round(*_sip_round(a, b, c, d ^ word))
        a ^= word
    c ^= 0xFF
    for _ in range(4):
        a, b, c, d = _sip_round(a, b, c, d)
    return a ^ b ^ c ^ d
