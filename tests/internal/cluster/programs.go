package cluster

import (
	"bytes"
	"context"

	"github.com/driftmend/driftmend/tests/internal/images"
)

// ImportNginx gives the node the image images.Nginx, made from a binary of nginx.
func (c *Cluster) ImportNginx(ctx context.Context, binary string) error {
	var archive bytes.Buffer
	if err := images.WriteNginx(ctx, &archive, binary, c.plan.Host.Busybox); err != nil {
		return err
	}
	return c.ImportImage(ctx, &archive)
}

// ImportKappController gives the node the image images.KappController, made from a static build of that program.
func (c *Cluster) ImportKappController(ctx context.Context, binary string) error {
	var archive bytes.Buffer
	if err := images.WriteKappController(ctx, &archive, binary, c.plan.Host.Busybox); err != nil {
		return err
	}
	return c.ImportImage(ctx, &archive)
}
