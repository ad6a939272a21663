package cuda

// EachTile calls body once for each tile, while that is the only one to choose.
func EachTile(body func(half bool)) {
	for _, list := range []*[]tile{&floatTiles, &halfTiles} {
		all := *list
		for i := range all {
			*list = all[i : i+1]
			body(list == &halfTiles)
		}
		*list = all
	}
}
