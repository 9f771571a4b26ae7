package informers

import (
	"fmt"
	"time"

	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/kubestow/kubestow/internal/callsite"
	"github.com/kubestow/kubestow/internal/informer"
	"github.com/kubestow/kubestow/internal/informer/naming"
)

const minResync = time.Second

// OnMetadata returns a handler that passes each object to handler as a
// *metav1.PartialObjectMetadata, which spares decoding the rest. It is the only kind of
// handler that an informer takes for a resource that is [kubestow.WithOnDemand].
func OnMetadata(handler cache.ResourceEventHandler) cache.ResourceEventHandler {
	return informer.MetadataHandler{Handler: handler}
}

func (i *sharedInformer) AddEventHandler(handler cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandlerWithOptions(handler, cache.HandlerOptions{})
}

func (i *sharedInformer) AddEventHandlerWithResyncPeriod(handler cache.ResourceEventHandler, period time.Duration) (cache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandlerWithOptions(handler, cache.HandlerOptions{ResyncPeriod: &period})
}

func (i *sharedInformer) AddEventHandlerWithOptions(handler cache.ResourceEventHandler, options cache.HandlerOptions) (cache.ResourceEventHandlerRegistration, error) {
	log, resync := ptr.Deref(options.Logger, i.settings.logger()), ptr.Deref(options.ResyncPeriod, i.resync)
	if resync > 0 && resync < minResync {
		log.Info("The resync period is too short, and is raised", "asked", resync, "used", minResync)
		resync = minResync
	}
	name, _ := naming.Of(handler)
	if name == "" {
		name = fmt.Sprintf("%s (%T)", callsite.Find(), handler)
	}
	return i.AddHandler(handler, informer.HandlerOptions{Name: name, Log: log, Resync: resync})
}
