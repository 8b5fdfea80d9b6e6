"""Keys and values of the tokens already read, so that generating reads each token once."""

from torch import Tensor, nn

SPARE = 32  # places left free for the next tokens, so that each does not copy all before it


class KVCache:
    def __init__(self) -> None:
        self._kept: dict[nn.Module, list[Tensor]] = {}  # keys and values, each [B, H, T, D]
        self._rooms: dict[nn.Module, list[Tensor]] = {}  # the same, with the spare places

    def __len__(self) -> int:
        return next((keys.shape[-2] for keys, _ in self._kept.values()), 0)

    def __getitem__(self, owner: nn.Module) -> list[Tensor]:
        return self._kept[owner]

    def extend(self, owner: nn.Module, *new: Tensor) -> list[Tensor]:
        """Add the newest tokens' keys and values, and return those of all tokens."""
        if owner not in self._kept:
            return self._kept.setdefault(owner, list(new))
        start = self._kept[owner][0].shape[-2]
        end = start + new[0].shape[-2]
        if owner not in self._rooms or self._rooms[owner][0].shape[-2] < end:
            self._rooms[owner] = [_roomier(old, len(new[0]), end) for old in self._kept[owner]]
        for room, rows in zip(self._rooms[owner], new, strict=True):
            room[..., start:end, :] = rows
        self._kept[owner] = [room[..., :end, :] for room in self._rooms[owner]]
        return self._kept[owner]

    def select(self, rows: Tensor) -> None:
        """Keep these rows of the batch: a sequence that ended goes, one that forked repeats."""
        end = len(self)
        for owner, kept in self._kept.items():
            # Few spare places go along, since the next token often brings another fork.
            rooms = (room[..., : end + SPARE // 4, :] for room in self._rooms.get(owner, kept))
            self._rooms[owner] = [room.index_select(0, rows.to(room.device)) for room in rooms]
            self._kept[owner] = [room[..., :end, :] for room in self._rooms[owner]]

    def before(self, position: int) -> "KVCache":
        """Another cache, of only the first tokens."""
        cache = KVCache()
        for owner, (k, v) in self._kept.items() if position else ():
            cache._kept[owner] = [k[..., :position, :], v[..., :position, :]]
        return cache

    def handed_on(self, position: int) -> "KVCache":
        """As `before`, but one that carries on from the very end takes over the spare places."""
        cache = self.before(position)
        if position == len(self):
            cache._rooms, self._rooms = self._rooms, {}
        return cache


def _roomier(old: Tensor, batch: int, tokens: int) -> Tensor:
    room = old.new_empty(batch, old.shape[1], tokens + SPARE, old.shape[3])
    room[..., : old.shape[2], :] = old  # one past can serve a whole batch
    return room
