package consumer_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"

	"github.com/watchbridge/watchbridge/backend/dial"
	"github.com/watchbridge/watchbridge/consumer"
	"github.com/watchbridge/watchbridge/consumer/kafka"
)

// Consume a Kafka topic in a group that is kept in etcd, until Ctrl-C.
func ExampleConnector() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	store, err := dial.Open(ctx, "etcd://localhost/kafka", nil)
	if err != nil {
		log.Panic(err)
	}
	defer store.Close()
	source, err := kafka.Open(ctx, kafka.Config{Addresses: []string{"localhost:9092"}})
	if err != nil {
		log.Panic(err)
	}
	defer source.Close()

	connector, err := consumer.New(ctx, consumer.Config{
		Group:  consumer.Group{Store: store, Name: "billing"},
		Source: source,
		Topics: []string{"orders"},
		Reset:  consumer.ResetEarliest,
	})
	if err != nil {
		log.Panic(err)
	}
	err = connector.Run(ctx, func(_ context.Context, m consumer.Message) error {
		_, err := fmt.Printf("%v at %d: %q\n", m.TopicPartition, m.Offset, m.Value)
		return err
	})
	if err != nil {
		log.Panic(err)
	}
}
