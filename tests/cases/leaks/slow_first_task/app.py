import collections, cupynumeric as cn
pairs, rows, window, u = {}, [], collections.deque(maxlen=50), cn.ones((256, 512))
for step in range(12):
    a = u * 2.0
    b = u * 3.0
    pairs[step] = a, b
    rows.append((u * 4.0)[0, :4])
    window.append(u * 5.0)
    float(u[0, 0])
unsized = cn.nonzero(u)
